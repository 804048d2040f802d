package programs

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
