// Package compose runs the servers of docker-compose.yaml as plain processes, with the file's own variables, set-up
// script and dynamic configuration. It needs no Docker engine.
package compose

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	"stagger.dev/stagger/testsuite/programs"
)

// Service is one service of the file, as `docker-compose config` resolves it.
type Service struct {
	Image               string
	Entrypoint, Command []string
	Environment         map[string]string
	Healthcheck         struct{ Test []string }
	NetworkMode         string `json:"network_mode"`
	Volumes             []struct{ Type, Source, Target string }
	Ports               []struct {
		HostIP    string `json:"host_ip"`
		Published string
	}
}

// Read returns the file's services by name. It fails if docker-compose finds fault with the file.
func Read(ctx context.Context) (map[string]Service, error) {
	compose, err := programs.Compose().Path(ctx, "docker-compose")
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, compose, "--env-file", os.DevNull, "config", "--format", "json")
	if cmd.Dir, err = programs.Checkout(); err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH")}, &stderr
	text, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("docker-compose config: %w: %s", err, &stderr)
	}
	var file struct{ Services map[string]Service }
	err = json.Unmarshal(text, &file)
	return file.Services, err
}

// onHost turns a path inside the container into the file that is mounted there, and leaves other text alone.
func (s Service) onHost(text string) string {
	for _, volume := range s.Volumes {
		if volume.Type == "bind" {
			text = strings.Replace(text, volume.Target, volume.Source, 1)
		}
	}
	return text
}

// environment returns the service's variables, followed by those that override them.
func (s Service) environment(overrides ...string) []string {
	var variables []string
	for _, name := range slices.Sorted(maps.Keys(s.Environment)) {
		variables = append(variables, name+"="+s.onHost(s.Environment[name]))
	}
	return append(variables, overrides...)
}
