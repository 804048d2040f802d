package programs

import (
	"context"
	"os"
)

// InstallVitess installs Vitess and MySQL. On a machine that can't get MySQL it returns why their tests are skipped,
// except in CI, where that is an error.
func InstallVitess(ctx context.Context) (skip string, err error) {
	if _, err := MySQL().Find(ctx); err != nil {
		if os.Getenv("CI") != "" {
			return "", err
		}
		return "SKIPPING the tests on real Vitess: " + err.Error(), nil
	}
	_, err = Vitess().Find(ctx)
	return "", err
}

// Vitess is what the pods of a simulated kubelet run of Vitess 24. Its first build takes minutes.
func Vitess() Bundle {
	return vitessBundle("vitess", "vitess", "mysqlctl", "vtctld", "vtctldclient", "vtgate", "vttablet")
}

// VitessImage23 is the programs in an image of Vitess 23.
func VitessImage23() Bundle { return vitessBundle("vitess-image-23", "vitess-23", imagePrograms...) }

// VitessImage24 is the programs in an image of Vitess 24.
func VitessImage24() Bundle { return vitessBundle("vitess-image-24", "vitess", imagePrograms...) }

var imagePrograms = []string{"mysqlctld", "vtctld", "vtctldclient", "vtgate", "vtorc", "vttablet"}

func vitessBundle(name, module string, programs ...string) Bundle {
	bundle := Bundle{Name: name, Pinned: true, Programs: map[string]string{}, Module: module}
	for _, program := range programs {
		bundle.Programs[program] = "vitess.io/vitess/go/cmd/" + program
	}
	return bundle
}

// MySQL is a MySQL server that Vitess supports.
func MySQL() Bundle {
	return Bundle{
		Name:     "mysql",
		Programs: map[string]string{"mysqld": "", "mysqladmin": ""},
		Conda:    []string{"mysql-server=8.4", "mysql-client=8.4"},
	}
}
