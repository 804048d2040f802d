package programs

// Lsof is the program by which Stagger learns on macOS who has connected.
func Lsof() Bundle {
	return Bundle{Name: "lsof", Programs: map[string]string{"lsof": ""}, Conda: []string{"lsof=4.99.6"}}
}

// Nginx is the gate of docker-compose.yaml's web UI, in the same version.
func Nginx() Bundle {
	return Bundle{Name: "nginx", Programs: map[string]string{"nginx": ""}, Conda: []string{"nginx=1.30.0"}}
}

// UIServer is the web UI of docker-compose.yaml. Its module pins the same versions as Stagger, so that the build reuses
// what was compiled for the embedded server.
func UIServer() Bundle {
	return Bundle{
		Name:     "ui-server",
		Pinned:   true,
		Programs: map[string]string{"ui-server": "github.com/temporalio/ui-server/v2/cmd/server"},
		Module:   "ui-server",
	}
}
