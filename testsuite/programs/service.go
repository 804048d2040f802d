package programs

// PostgreSQL is the database of docker-compose.yaml, in the same major version.
func PostgreSQL() Bundle {
	return Bundle{
		Name:     "postgresql",
		Programs: map[string]string{"postgres": "", "initdb": "", "pg_isready": ""},
		Conda:    []string{"postgresql=16"},
	}
}

// TemporalServer is the production server and its schema tool. Their module pins the same versions as Stagger, so that
// the build reuses what was compiled for the embedded server.
func TemporalServer() Bundle {
	return Bundle{
		Name:   "temporal-server",
		Pinned: true,
		Programs: map[string]string{
			"temporal-server":   "go.temporal.io/server/cmd/server",
			"temporal-sql-tool": "go.temporal.io/server/cmd/tools/sql",
		},
		Module: "temporal-server",
	}
}

// Helm3 is the earlier major version of Helm, which writes to a cluster in quite another way.
func Helm3() Bundle {
	return Bundle{Name: "helm3", Pinned: true, Programs: map[string]string{"helm": ""}, Conda: []string{"kubernetes-helm=3.19.0"}}
}

// Helm is Helm 4.
func Helm() Bundle {
	return Bundle{Name: "helm", Pinned: true, Programs: map[string]string{"helm": ""}, Conda: []string{"kubernetes-helm=4.2.0"}}
}

// Compose reads docker-compose.yaml, which needs no Docker engine.
func Compose() Bundle {
	return Bundle{Name: "docker-compose", Programs: map[string]string{"docker-compose": ""}, Conda: []string{"docker-compose=5.5.1"}}
}
