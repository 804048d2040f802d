package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/testsuite/process"
)

// Two controllers are left out on purpose: nodelifecycle, because the node agent renews no leases, and endpointslice,
// because the API server refuses loopback addresses as endpoints.
const controllers = "deployment,replicaset,statefulset,daemonset,job,disruption,garbagecollector,podgc,namespace," +
	"clusterrole-aggregation"

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }

func (c *Cluster) launch(program string, args ...string) (*process.Process, error) {
	cmd := exec.Command(c.programs[program], args...)
	// A bare environment keeps out ETCD_* and proxy settings.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	if c.options.Large {
		cmd.Env = append(cmd.Env, "GOGC=400")
	} else {
		cmd.Env = append(cmd.Env, process.Thrifty()...)
	}
	p, err := process.StartLogged(cmd, c.path(program+".log"))
	if err == nil {
		c.onStop(p.Kill)
	}
	return p, err
}

func (c *Cluster) startEtcd(ctx context.Context) error {
	client, err := c.reservePort()
	if err != nil {
		return err
	}
	peer, err := c.reservePort()
	if err != nil {
		return err
	}
	c.etcdURL = "http://" + client.Address()
	peerURL := "http://" + peer.Address()
	etcd, err := c.launch("etcd",
		"--data-dir="+c.path("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+c.etcdURL, "--advertise-client-urls="+c.etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL,
	)
	if err != nil {
		return err
	}
	return etcd.WaitReady(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", client.Address())
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// StartAPIServer brings the API server back on its port after StopAPIServer, and waits until it is ready.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	c.mu.Lock()
	running := c.apiServer != nil
	c.mu.Unlock()
	if running {
		return errors.New("the API server is already running")
	}
	server, err := c.launch("kube-apiserver", c.apiServerFlags()...)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.apiServer = server
	c.mu.Unlock()
	return server.WaitReady(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
		defer cancel()
		if err := c.Client.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
		// The system namespaces are created by a controller that readiness does not wait for.
		for _, name := range []string{metav1.NamespaceSystem, metav1.NamespaceDefault} {
			if _, err := c.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
}

// StopAPIServer kills the API server. Everything else keeps running, and no data is lost.
func (c *Cluster) StopAPIServer() {
	c.mu.Lock()
	server := c.apiServer
	c.apiServer = nil
	c.mu.Unlock()
	if server != nil {
		server.Kill()
	}
}

func (c *Cluster) apiServerFlags() []string {
	disabledAdmission := "TaintNodesByCondition,StorageObjectInUseProtection"
	if !c.options.ServiceAccounts {
		disabledAdmission += ",ServiceAccount"
	}
	flags := []string{
		"--etcd-servers=" + c.etcdURL,
		"--bind-address=" + c.options.Address, "--advertise-address=" + c.options.Address, fmt.Sprint("--secure-port=", c.apiPort.Number),
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file=" + c.path(servingCertFile), "--tls-private-key-file=" + c.path(servingKeyFile),
		"--client-ca-file=" + c.path(authorityFile), "--token-auth-file=" + c.path(tokenFile),
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.path(servingKeyFile),
		"--service-account-signing-key-file=" + c.path(servingKeyFile),
		"--authorization-mode=RBAC", "--allow-privileged",
		"--disable-admission-plugins=" + disabledAdmission,
		"--kubelet-preferred-address-types=InternalIP",
		"--enable-priority-and-fairness=false", "--max-requests-inflight=2000", "--max-mutating-requests-inflight=2000",
		"--profiling=false",
	}
	if c.options.Audit {
		flags = append(flags, "--audit-policy-file="+c.path(auditPolicyFile), "--audit-log-path="+c.path(auditLogFile),
			"--audit-log-maxsize=10000")
	}
	return flags
}

// quickScheduler overrides the scheduler's flags for its connection.
const quickScheduler = `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, qps: 2000, burst: 4000}
parallelism: 1
percentageOfNodesToScore: 1
profiles:
  - plugins:
      preScore: {disabled: [{name: "*"}], enabled: [{name: TaintToleration}]}
      score: {disabled: [{name: "*"}], enabled: [{name: TaintToleration}]}
`

func (c *Cluster) startControllers(context.Context) error {
	var scheduling []string
	if c.options.Large {
		config := c.path("scheduler.yaml")
		if err := os.WriteFile(config, fmt.Appendf(nil, quickScheduler, c.AdminKubeconfig), 0o600); err != nil {
			return err
		}
		scheduling = []string{"--config=" + config}
	}
	running := append([]string{controllers}, c.options.Controllers...)
	if c.options.ServiceAccounts {
		running = append(running, "serviceaccount", "root-ca-cert-publisher")
	}
	for program, flags := range map[string][]string{
		"kube-controller-manager": {
			"--controllers=" + strings.Join(running, ","), "--root-ca-file=" + c.path(authorityFile),
			"--horizontal-pod-autoscaler-sync-period=200ms",
		},
		"kube-scheduler": scheduling,
	} {
		flags = append(flags, "--kubeconfig="+c.AdminKubeconfig, "--secure-port=0", "--leader-elect=false",
			"--kube-api-qps=2000", "--kube-api-burst=4000")
		if _, err := c.launch(program, flags...); err != nil {
			return err
		}
	}
	return nil
}
