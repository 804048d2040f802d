package live

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	vitessconfig "vitess.io/vitess/config"

	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/vitess"
)

// smallConfig lets six servers share a small machine. Nothing is flushed to disk, since no test cuts the power.
const smallConfig = `[mysqld]
character_set_server = utf8mb4
collation_server = utf8mb4_0900_ai_ci
innodb_buffer_pool_size = 32M
innodb_redo_log_capacity = 8M
innodb_flush_log_at_trx_commit = 0
innodb_flush_method = nosync
innodb_doublewrite = OFF
innodb_use_native_aio = OFF
sync_binlog = 0
max_connections = 150
performance_schema_digests_size = 100
performance_schema_events_statements_history_long_size = 0
performance_schema_error_size = 0
`

// seedUID is the tablet whose data every other starts from, since initializing MySQL takes far longer than copying it.
const seedUID = 1

func (v *Vitess) tabletDir(uid uint32) string {
	return filepath.Join(v.dir, fmt.Sprintf("vt_%010d", uid))
}

func (v *Vitess) mysqlCommand(uid uint32, args ...string) *exec.Cmd {
	config := []string{"--defaults-file=" + filepath.Join(v.tabletDir(uid), "my.cnf"), "--basedir=" + v.mysqlRoot}
	return v.command(v.mysqld, append(config, args...)...)
}

func (v *Vitess) configureMySQL(uid uint32) error {
	return complete(v.command("mysqlctl", "--tablet-uid", fmt.Sprint(uid), "--mysql-port", strconv.Itoa(vitess.MySQLPort), "init_config"))
}

func (v *Vitess) seedMySQL() error {
	// The script ends by making the server read-only, which would keep the initialization from finishing.
	users := filepath.Join(v.dir, "init_db.sql")
	if err := errors.Join(
		os.WriteFile(filepath.Join(v.dir, "small.cnf"), []byte(smallConfig), 0o644),
		os.WriteFile(users, []byte(vitessconfig.DefaultInitDB+"\nSET GLOBAL read_only = OFF;\n"), 0o644),
	); err != nil {
		return err
	}
	if err := v.configureMySQL(seedUID); err != nil {
		return err
	}
	if err := complete(v.mysqlCommand(seedUID, "--initialize-insecure", "--init-file="+users)); err != nil {
		log, _ := os.ReadFile(filepath.Join(v.tabletDir(seedUID), "error.log"))
		return fmt.Errorf("%w%s", err, log)
	}
	// Each copy must make up a server UUID of its own.
	return os.Remove(filepath.Join(v.tabletDir(seedUID), "data", "auto.cnf"))
}

// prepareMySQL makes a tablet's data folder, which outlives its pods as a volume would.
func (v *Vitess) prepareMySQL(uid uint32) error {
	if _, err := os.Stat(v.tabletDir(uid)); err == nil {
		return nil
	}
	if err := v.configureMySQL(uid); err != nil {
		return err
	}
	for _, part := range []string{"data", "innodb"} {
		if err := os.CopyFS(filepath.Join(v.tabletDir(uid), part), os.DirFS(filepath.Join(v.tabletDir(seedUID), part))); err != nil {
			return err
		}
	}
	return filepath.WalkDir(v.tabletDir(uid), func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, process.HandOver(path))
	})
}

func complete(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
