package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

// A Node describes a node to add.
type Node struct {
	Name string
	// Zone is left unlabelled if empty.
	Zone                string
	Labels, Annotations map[string]string
	Taints              []corev1.Taint
	// ProviderID defaults to sandbox://NAME.
	ProviderID     string
	KubeletVersion string
	// MaxPods defaults to 1000, and CPUs to 64.
	MaxPods, CPUs int64
	// NotReady registers the node as down, until SetNodeReady.
	NotReady bool
}

// AddNode registers a node, with a fresh boot ID.
func (c *Cluster) AddNode(ctx context.Context, node Node) error {
	labels := map[string]string{corev1.LabelHostname: node.Name, corev1.LabelOSStable: "linux"}
	if node.Zone != "" {
		labels[corev1.LabelTopologyZone] = node.Zone
	}
	maps.Copy(labels, node.Labels)
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(cmp.Or(node.CPUs, 64), resource.DecimalSI),
		corev1.ResourceMemory: resource.MustParse("256Gi"),
		corev1.ResourcePods:   *resource.NewQuantity(cmp.Or(node.MaxPods, 1000), resource.DecimalSI),
	}
	object := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: labels, Annotations: node.Annotations},
		Spec:       corev1.NodeSpec{ProviderID: cmp.Or(node.ProviderID, "sandbox://"+node.Name), Taints: slices.Clone(node.Taints)},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(c.agent.port)}},
			NodeInfo: corev1.NodeSystemInfo{
				BootID: string(uuid.NewUUID()), KubeletVersion: cmp.Or(node.KubeletVersion, "v1.34.3"), OperatingSystem: "linux",
			},
		},
	}
	setReadyCondition(object, !node.NotReady)
	setUnreachableTaint(object, node.NotReady)
	c.agent.changeMachine(node.Name, func(m *machine) { m.down, m.gone = node.NotReady, false })
	if _, err := c.Client.CoreV1().Nodes().Create(ctx, object, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("add node %s: %w", node.Name, err)
	}
	return nil
}

// RemoveNode deletes a node and then its pods, as the pod garbage collector would a minute later.
func (c *Cluster) RemoveNode(ctx context.Context, name string) error {
	if err := c.Client.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("remove node %s: %w", name, err)
	}
	c.agent.changeMachine(name, func(m *machine) { m.down, m.gone = true, true })
	return nil
}

// SetNodeReady makes a node unreachable or brings it back. While it is unreachable its pods are not Ready, and none
// of them starts or finishes terminating.
func (c *Cluster) SetNodeReady(ctx context.Context, name string, ready bool) error {
	return c.setNode(ctx, name, ready, func(*corev1.Node) {})
}

// RebootNode makes a node Ready with a new boot ID, and restarts its pods. For an outage that a test can see and
// time, call SetNodeReady with false first.
func (c *Cluster) RebootNode(ctx context.Context, name string) error {
	c.agent.changeMachine(name, func(m *machine) { m.boots++ })
	return c.setNode(ctx, name, true, func(node *corev1.Node) { node.Status.NodeInfo.BootID = string(uuid.NewUUID()) })
}

// SetNodeTaint gives a node a taint, or takes it away.
func (c *Cluster) SetNodeTaint(ctx context.Context, name string, taint corev1.Taint, tainted bool) error {
	nodes := c.Client.CoreV1().Nodes()
	return retry.RetryOnConflict(patientRetry(), func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		setTaint(node, taint, tainted)
		_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
		return err
	})
}

// CrashDaemons says whether the pods of DaemonSets crash on a node, from their next start on. The node need not exist yet.
func (c *Cluster) CrashDaemons(node string, crash bool) {
	c.agent.changeMachine(node, func(m *machine) { m.crashesDaemons = crash })
}

func patientRetry() wait.Backoff {
	backoff := retry.DefaultRetry
	backoff.Steps = 100
	return backoff
}

// RestartKubelet ends the back-offs of a node's pods. Those with a readiness probe are Ready for a moment, even if they
// fail it, and then unready for another.
func (c *Cluster) RestartKubelet(name string) {
	c.agent.changeMachine(name, func(m *machine) { m.kubelets++ })
}

func (c *Cluster) setNode(ctx context.Context, name string, ready bool, editStatus func(*corev1.Node)) error {
	c.agent.changeMachine(name, func(m *machine) { m.down = !ready })
	nodes := c.Client.CoreV1().Nodes()
	err := retry.RetryOnConflict(patientRetry(), func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		setUnreachableTaint(node, !ready)
		if node, err = nodes.Update(ctx, node, metav1.UpdateOptions{}); err != nil {
			return err
		}
		setReadyCondition(node, ready)
		editStatus(node)
		_, err = nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("update node %s: %w", name, err)
	}
	return nil
}

// CedeNode leaves the pods of a node to a real kubelet. Call it before that kubelet registers.
func (c *Cluster) CedeNode(name string) {
	c.agent.changeMachine(name, func(m *machine) { m.ceded = true })
}

func (a *agent) isCeded(node string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.machines[node].ceded
}

func (a *agent) changeMachine(node string, edit func(*machine)) {
	a.mu.Lock()
	m := a.machines[node]
	edit(&m)
	a.machines[node] = m
	a.mu.Unlock()
	a.revisit(nodeIndex, node)
}

func setReadyCondition(node *corev1.Node, ready bool) {
	now := metav1.Now()
	condition := corev1.NodeCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: now, LastTransitionTime: now,
	}
	if !ready {
		condition.Status, condition.Reason = corev1.ConditionUnknown, "NodeStatusUnknown"
		condition.Message = "Kubelet stopped posting node status."
	}
	node.Status.Conditions = []corev1.NodeCondition{condition}
}

func setUnreachableTaint(node *corev1.Node, tainted bool) {
	setTaint(node, corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule}, tainted)
}

func setTaint(node *corev1.Node, taint corev1.Taint, tainted bool) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == taint.Key })
	if tainted {
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
}
