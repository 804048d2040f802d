package live

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
)

// run is the runtime of the Vitess cluster's pods. Every image runs the same programs. VTOrc's pods run nothing.
func (v *Vitess) run(ctx context.Context, c *sandbox.Container) error {
	v.running.Add(1)
	defer v.running.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(v.lifetime, cancel)()
	switch vitess.Server(c.Pod).Name {
	case "vtctld":
		c.ServeExec(v.execIn(c))
		return c.RunCommand(ctx, v.server(c, "vtctld", "--service-map=grpc-vtctld"), probe(c, "/debug/health"))
	case "vtgate":
		return c.RunCommand(ctx, v.gate(c), probe(c, "/debug/health"))
	case "vttablet":
		return v.runTablet(ctx, c)
	}
	c.SetReady(true)
	<-ctx.Done()
	return nil
}

// execIn runs a pod's commands as local processes. Like the unkindest container runtime, it kills one whose caller has gone.
func (v *Vitess) execIn(c *sandbox.Container) sandbox.Exec {
	return func(ctx context.Context, command []string, stdout io.Writer) int {
		// A simulated pod has an address of its own, and no localhost.
		arguments := slices.Clone(command)
		for i := range arguments {
			arguments[i] = strings.Replace(arguments[i], "localhost:", c.IP+":", 1)
		}
		cmd := v.command("/usr/bin/env", arguments...)
		cmd.Stdout = stdout
		if err := cmd.Start(); err != nil {
			fmt.Fprintln(stdout, err)
			return 126
		}
		defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
		_ = cmd.Wait()
		return cmd.ProcessState.ExitCode()
	}
}

func (v *Vitess) server(c *sandbox.Container, program string, args ...string) *exec.Cmd {
	return v.command(program, append(args,
		"--topo-implementation=etcd2", "--topo-global-server-address="+v.topo, "--topo-global-root="+topoRoot,
		"--bind-address="+c.IP, "--port="+strconv.Itoa(vitess.WebPort),
		"--grpc-bind-address="+c.IP, "--grpc-port="+strconv.Itoa(vitess.GRPCPort))...)
}

// gate keeps the pod's own cells and buffer settings.
func (v *Vitess) gate(c *sandbox.Container) *exec.Cmd {
	args := []string{
		"--tablet-types-to-wait=PRIMARY,REPLICA", "--tablet-refresh-interval=1s", "--onterm-timeout=30s",
		"--mysql-server-bind-address=" + c.IP, "--mysql-server-port=" + strconv.Itoa(vitess.MySQLPort), "--mysql-auth-server-impl=none",
	}
	for name, value := range vitess.Flags(c.Pod) {
		if strings.Contains(name, "buffer") || slices.Contains([]string{"cell", "cells-to-watch", "mysql-server-drain-onterm"}, name) {
			args = append(args, "--"+name+"="+value)
		}
	}
	return v.server(c, "vtgate", args...)
}

func (v *Vitess) runTablet(ctx context.Context, c *sandbox.Container) error {
	tablet := vitess.TabletOf(c.Pod)
	if err := v.prepareMySQL(tablet.UID); err != nil {
		return err
	}
	mysqld, err := process.Start(v.mysqlCommand(tablet.UID, "--bind-address="+c.IP))
	if err != nil {
		return err
	}
	defer mysqld.Stop(time.Minute)
	// vttablet gives up on a MySQL that takes ten seconds to start.
	if err := mysqld.WaitReady(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.Address(vitess.MySQLPort))
		if err == nil {
			defer conn.Close()
			_, err = conn.Read(make([]byte, 1))
		}
		return err
	}); err != nil {
		return err
	}
	if _, watched := c.Log.(logWatcher); !watched {
		c.Log = logWatcher{c.Log, v}
	}
	return c.RunCommand(ctx, v.server(c, "vttablet",
		"--tablet-path="+tablet.Alias(), "--tablet-hostname="+c.IP, "--init-keyspace="+tablet.Keyspace, "--init-shard="+tablet.Shard,
		"--init-tablet-type="+tablet.Type, "--service-map=grpc-queryservice,grpc-tabletmanager",
		"--health-check-interval=1s", "--enable-replication-reporter",
	), probe(c, "/healthz"))
}

// probe gives a Ready pod the benefit of the doubt, as a kubelet's failureThreshold does.
func probe(c *sandbox.Container, path string) func(context.Context) error {
	var passed time.Time
	return func(ctx context.Context) error {
		if time.Since(passed) < 2*time.Second {
			return nil
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.Address(vitess.WebPort)+path, nil)
		if err != nil {
			return err
		}
		response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
		if err == nil {
			if _ = response.Body.Close(); response.StatusCode == http.StatusOK {
				passed = time.Now()
				return nil
			}
			err = fmt.Errorf("%s: %s", path, response.Status)
		}
		if time.Since(passed) < 30*time.Second {
			return nil
		}
		return err
	}
}

// Logged returns a channel that is closed when a tablet next logs a text. It replaces an earlier one.
func (v *Vitess) Logged(text string) <-chan struct{} {
	awaited := &awaitedLine{text: []byte(text), seen: make(chan struct{})}
	v.awaited.Store(awaited)
	return awaited.seen
}

type awaitedLine struct {
	text []byte
	seen chan struct{}
}

type logWatcher struct {
	io.Writer
	vitess *Vitess
}

func (w logWatcher) Write(p []byte) (int, error) {
	if line := w.vitess.awaited.Load(); line != nil && bytes.Contains(p, line.text) && w.vitess.awaited.CompareAndSwap(line, nil) {
		close(line.seen)
	}
	return w.Writer.Write(p)
}
