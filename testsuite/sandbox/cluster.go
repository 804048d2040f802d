// Package sandbox runs a real Kubernetes control plane on loopback, with a node agent in place of the kubelets.
//
// Begin with [New], or [Shared] for the tests of a package. [Cluster.Deploy] creates fixtures such as [StatefulSet], and a
// [Script] says how their pods behave. course.go decides each state that a pod goes through, and lifecycle.go reports it.
package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/programs"
)

// StaggerUser is the user in Cluster.Kubeconfig. Nothing in the sandbox itself acts under this name.
const StaggerUser = "stagger"

// Options configure a sandbox. The zero value gives zones a, b and c with one node each.
type Options struct {
	// Name names the kubeconfig context. The default is "sandbox".
	Name string
	// Zones get nodes named node-ZONE-0, node-ZONE-1 and so on.
	Zones        []string
	NodesPerZone int
	// NoNodes leaves all nodes to AddNode.
	NoNodes bool
	// Audit turns on the audit log that Requests reads.
	Audit bool
	// Large spares the CPU with thousands of pods: the scheduler ranks few nodes, by their taints alone, and the control
	// plane takes more memory.
	Large bool
	// Seed picks each pod's start and stop times from its script's spans.
	Seed uint64
	// restoration is set by Restore.
	restoration *restoration
	// Kubernetes137 asks for the control plane that is built from source.
	Kubernetes137 bool
	// Controllers are run as well as the usual ones, for example "resourcequota".
	Controllers []string
	// ServiceAccounts gives pods the token and the certificate with which a program in them signs in.
	ServiceAccounts bool
	// Address is the API server's, for nodes and pods that can't reach this machine's loopback. The default is 127.0.0.1.
	Address string
}

// A Cluster is a running sandbox.
type Cluster struct {
	Name string
	// Dir holds the data and the logs of the control plane until Stop.
	Dir string
	// Kubeconfig is the file to give Stagger. Its user, StaggerUser, may do anything and signs in with a token.
	Kubeconfig string
	// AdminKubeconfig, Config, Client and Dynamic are for the test's own requests.
	AdminKubeconfig string
	Config          *rest.Config
	Client          kubernetes.Interface
	Dynamic         dynamic.Interface

	options   Options
	programs  programs.Paths
	authority *authority
	token     string
	apiPort   process.Port
	etcdURL   string
	agent     *agent

	mu        sync.Mutex
	apiServer *process.Process
	cleanups  []func()
}

// Start starts a sandbox, which runs until Stop. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	options.Address = cmp.Or(options.Address, "127.0.0.1")
	c := &Cluster{Name: cmp.Or(options.Name, "sandbox"), options: options}
	stages := []func(context.Context) error{c.StartAPIServer, c.startControllers, c.authorizeStagger, c.startAgent, c.addFirstNodes}
	if options.restoration != nil {
		stages = options.restoration.stages(c)
	}
	for _, stage := range append([]func(context.Context) error{c.prepare, c.writeCredentials, c.connect, c.startEtcd}, stages...) {
		if err := stage(ctx); err != nil {
			c.Stop()
			return nil, fmt.Errorf("start sandbox %s: %w", c.Name, err)
		}
	}
	return c, nil
}

// Stop ends every process of the sandbox and removes its files.
func (c *Cluster) Stop() {
	c.mu.Lock()
	cleanups := c.cleanups
	c.cleanups = nil
	c.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
}

func (c *Cluster) onStop(cleanup func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cleanups = append(c.cleanups, cleanup)
}

func (c *Cluster) prepare(ctx context.Context) (err error) {
	bundle := programs.DefaultKubernetes()
	if c.options.Kubernetes137 {
		bundle = programs.KubernetesFromSource()
	}
	if c.programs, err = bundle.Find(ctx); err != nil {
		return err
	}
	if c.Dir, err = os.MkdirTemp("", "stagger-sandbox-"); err != nil {
		return err
	}
	c.onStop(func() { _ = os.RemoveAll(c.Dir) })
	c.apiPort, err = c.reservePort()
	return err
}

func (c *Cluster) reservePort() (process.Port, error) {
	port, err := process.ReservePort()
	if err == nil {
		c.onStop(port.Release)
	}
	return port, err
}

func (c *Cluster) connect(context.Context) (err error) {
	certificate, key, err := c.authority.issue("sandbox-admin", "system:masters")
	if err != nil {
		return err
	}
	c.Config = &rest.Config{
		Host:            c.server(),
		TLSClientConfig: rest.TLSClientConfig{CAData: c.authority.pem, CertData: certificate, KeyData: key},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
	if c.Dynamic, err = dynamic.NewForConfig(c.Config); err != nil {
		return err
	}
	compact := rest.CopyConfig(c.Config)
	compact.ContentType = runtime.ContentTypeProtobuf
	c.Client, err = kubernetes.NewForConfig(compact)
	return err
}

func (c *Cluster) server() string {
	return "https://" + net.JoinHostPort(c.options.Address, strconv.Itoa(c.apiPort.Number))
}

// FirstNodes lists the nodes that a sandbox starts with.
func (o Options) FirstNodes() []Node {
	if o.NoNodes {
		return nil
	}
	zones := o.Zones
	if len(zones) == 0 {
		zones = []string{"a", "b", "c"}
	}
	var nodes []Node
	for _, zone := range zones {
		for i := range cmp.Or(o.NodesPerZone, 1) {
			nodes = append(nodes, Node{Name: fmt.Sprintf("node-%s-%d", zone, i), Zone: zone})
		}
	}
	return nodes
}

func (c *Cluster) addFirstNodes(ctx context.Context) error {
	for _, node := range c.options.FirstNodes() {
		if err := c.AddNode(ctx, node); err != nil {
			return err
		}
	}
	return nil
}
