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

// Vitess is the Vitess servers. Their first build takes minutes.
func Vitess() Bundle {
	const commands = "vitess.io/vitess/go/cmd/"
	return Bundle{
		Name:   "vitess",
		Pinned: true,
		Programs: map[string]string{
			"mysqlctl": commands + "mysqlctl",
			"vtctld":   commands + "vtctld",
			"vtgate":   commands + "vtgate",
			"vttablet": commands + "vttablet",
		},
		Module: "vitess",
	}
}

// MySQL is a MySQL server that Vitess supports.
func MySQL() Bundle {
	return Bundle{
		Name:     "mysql",
		Programs: map[string]string{"mysqld": "", "mysqladmin": ""},
		Conda:    []string{"mysql-server=8.4", "mysql-client=8.4"},
	}
}
