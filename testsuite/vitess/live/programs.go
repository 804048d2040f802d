package live

import (
	"context"
	"os/exec"
	"path/filepath"

	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/programs"
)

// install finds the programs, and puts them where an unprivileged user can run them: Vitess refuses root.
func (v *Vitess) install(ctx context.Context) error {
	vttablet, err := programs.Vitess().Path(ctx, "vttablet")
	if err != nil {
		return err
	}
	mysqld, err := programs.MySQL().Path(ctx, "mysqld")
	if err != nil {
		return err
	}
	if v.vitessRoot, err = process.Reachable(filepath.Dir(filepath.Dir(vttablet)), filepath.Join(v.dir, "vitess")); err != nil {
		return err
	}
	if v.mysqlRoot, err = process.Reachable(filepath.Dir(filepath.Dir(mysqld)), filepath.Join(v.dir, "mysql")); err != nil {
		return err
	}
	v.mysqld = filepath.Join(v.mysqlRoot, filepath.Base(filepath.Dir(mysqld)), "mysqld")
	return process.HandOver(v.dir)
}

// command prepares a Vitess program, or any other by its path.
func (v *Vitess) command(program string, args ...string) *exec.Cmd {
	if !filepath.IsAbs(program) {
		program = filepath.Join(v.vitessRoot, "bin", program)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir = v.dir
	cmd.Env = append(process.Thrifty(),
		"PATH=/usr/bin:/bin:"+filepath.Join(v.vitessRoot, "bin"), "HOME="+v.dir, "VTDATAROOT="+v.dir, "VTROOT="+v.vitessRoot, "VT_MYSQL_ROOT="+v.mysqlRoot,
		"EXTRA_MY_CNF="+filepath.Join(v.dir, "small.cnf"),
	)
	return process.Unprivileged(cmd)
}
