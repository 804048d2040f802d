package realnodes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/sandbox"
)

// subnets counts the nodes of all clusters, which share the network.
var subnets atomic.Int32

// A Cluster is a sandbox with real nodes and a registry. AddNode still adds a simulated node, and scripts and the
// sandbox's ways to break a node apply only to those.
type Cluster struct {
	*sandbox.Cluster

	programs programs.Paths
	registry *httptest.Server

	mu    sync.Mutex
	nodes map[string]*Node
}

// Start is sandbox.Start with real nodes, which are Ready when it returns. The program must have called Isolate.
func Start(ctx context.Context, options sandbox.Options) (*Cluster, error) {
	if !Isolated() {
		return nil, errors.New("real nodes run only in namespaces of their own: call realnodes.Isolate first in TestMain")
	}
	first := options.FirstNodes()
	options.NoNodes, options.Address = true, HostAddress
	box, err := sandbox.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Cluster: box, programs: programs.Paths{}, nodes: map[string]*Node{}}
	if err := c.start(ctx, first); err != nil {
		c.Stop()
		return nil, fmt.Errorf("start the real nodes of %s: %w", c.Name, err)
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, nodes []sandbox.Node) error {
	for _, bundle := range []programs.Bundle{programs.Kubelet(), programs.ContainerRuntime()} {
		paths, err := bundle.Find(ctx)
		if err != nil {
			return err
		}
		maps.Copy(c.programs, paths)
	}
	if err := c.startRegistry(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, node := range nodes {
		group.Go(func() error {
			_, err := c.AddRealNode(ctx, node.Name, map[string]string{corev1.LabelTopologyZone: node.Zone})
			return err
		})
	}
	return group.Wait()
}

// AddRealNode boots a new node, and waits until it is Ready.
func (c *Cluster) AddRealNode(ctx context.Context, name string, nodeLabels map[string]string) (*Node, error) {
	subnet := int(subnets.Add(1))
	if subnet > 254 {
		return nil, errors.New("the network has room for 254 nodes in a run")
	}
	node := &Node{Name: name, Dir: filepath.Join(c.Dir, "nodes", name), cluster: c}
	if err := c.register(node); err != nil {
		return nil, err
	}
	if err := node.writeDisk(machineFacts{
		Name: name, Dir: node.Dir, Labels: labels.Set(nodeLabels).String(), Kubeconfig: c.AdminKubeconfig,
		Prefix: fmt.Sprint("10.200.", subnet), HardwareAddress: hardwareAddress(subnet).String(),
		Host: HostAddress, Registry: c.registry.Listener.Addr().String(), PauseImage: pauseImage, Programs: c.programs,
	}); err != nil {
		return nil, fmt.Errorf("write the disk of node %s: %w", name, err)
	}
	c.CedeNode(name)
	return node, node.PowerOn(ctx)
}

func (c *Cluster) register(node *Node) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nodes[node.Name] != nil {
		return fmt.Errorf("there already is a node %s", node.Name)
	}
	c.nodes[node.Name] = node
	return nil
}

// Node returns a real node, or nil.
func (c *Cluster) Node(name string) *Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes[name]
}

// Stop ends the nodes, the registry and the sandbox.
func (c *Cluster) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, node := range c.nodes {
		node.PowerOff()
	}
	if c.registry != nil {
		c.registry.Close()
	}
	c.Cluster.Stop()
}
