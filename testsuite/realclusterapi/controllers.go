// Package realclusterapi runs Cluster API's real core controllers against a sandbox, with their definitions and webhooks.
//
// Begin with Start. clouds.ClusterAPIProviders plays the providers below them. The webhook server listens on every
// interface, so a test binary first enters a network of its own, with realnodes.Isolate.
package realclusterapi

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"k8s.io/client-go/util/cert"

	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/sandbox"
)

// Controllers is the running program.
type Controllers struct {
	// Log is the file with its output.
	Log string

	process *process.Process
	port    process.Port
}

// Start installs Cluster API in a sandbox. It runs until Stop, and the context bounds only the start.
func Start(ctx context.Context, cluster *sandbox.Cluster) (*Controllers, error) {
	manifests, err := Manifests(ctx)
	if err != nil {
		return nil, err
	}
	if err := installDefinitions(ctx, cluster, manifests); err != nil {
		return nil, err
	}
	authority, err := writeCertificate(cluster.Dir)
	if err != nil {
		return nil, err
	}
	c := &Controllers{Log: filepath.Join(cluster.Dir, "cluster-api.log")}
	if c.port, err = process.ReservePort(); err != nil {
		return nil, err
	}
	if err := c.run(ctx, cluster); err != nil {
		c.port.Release()
		return nil, err
	}
	err = errors.Join(c.awaitWebhooks(ctx, authority), installWebhooks(ctx, cluster, manifests, c.port.Address(), authority))
	if err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

// Stop ends the program.
func (c *Controllers) Stop() {
	c.process.Kill()
	c.port.Release()
}

// writeCertificate writes the key pair of the webhook server, and returns the authority that signed it.
func writeCertificate(dir string) (authority []byte, err error) {
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return nil, err
	}
	return chain, errors.Join(
		os.WriteFile(filepath.Join(dir, "cluster-api.crt"), chain, 0o600), os.WriteFile(filepath.Join(dir, "cluster-api.key"), key, 0o600))
}

func (c *Controllers) run(ctx context.Context, cluster *sandbox.Cluster) error {
	program, err := programs.ClusterAPI().Path(ctx, "cluster-api")
	if err != nil {
		return err
	}
	cmd := exec.Command(program, "--kubeconfig="+cluster.AdminKubeconfig, "--feature-gates=ClusterTopology=true",
		"--webhook-port="+strconv.Itoa(c.port.Number), "--webhook-cert-dir="+cluster.Dir,
		"--webhook-cert-name=cluster-api.crt", "--webhook-key-name=cluster-api.key", "--health-addr=0", "--diagnostics-address=0")
	cmd.Env = append(os.Environ(), process.Thrifty()...)
	c.process, err = process.StartLogged(cmd, c.Log)
	return err
}

func (c *Controllers) awaitWebhooks(ctx context.Context, authority []byte) error {
	ctx, cancel := context.WithTimeout(ctx, sandbox.Patience)
	defer cancel()
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: x509.NewCertPool()}}
	dialer.Config.RootCAs.AppendCertsFromPEM(authority)
	return c.process.WaitReady(ctx, func(ctx context.Context) error {
		connection, err := dialer.DialContext(ctx, "tcp", c.port.Address())
		if err != nil {
			return err
		}
		return connection.Close()
	})
}
