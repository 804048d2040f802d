package realkarpenter

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	// flawLabel carries the number of a clouds.Flaw from a NodePool's template to its nodes.
	flawLabel = "clouds.test/flaw"
	// bootStep is how long a node is NotReady, and then how long it keeps clouds.StartupTaint.
	bootStep = time.Second
)

// A booter takes the nodes that Karpenter creates into service.
type booter struct {
	cluster *sandbox.Cluster
	// born is when each node was first seen.
	born map[string]time.Time
}

// bootNodes runs a booter until stop is called.
func bootNodes(ctx context.Context, cluster *sandbox.Cluster) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	b := &booter{cluster: cluster, born: map[string]time.Time{}}
	nodes := cache.NewSharedInformer(cache.NewListWatchFromClient(cluster.Client.CoreV1().RESTClient(), "nodes", "", fields.Everything()), &corev1.Node{}, 0)
	// A write that fails, as after a conflict, is made again in the next round.
	round := func(ctx context.Context) {
		for _, object := range nodes.GetStore().List() {
			if node := object.(*corev1.Node); node.Labels[NodePoolLabel] != "" {
				_ = b.advance(ctx, node)
			}
		}
	}
	var running sync.WaitGroup
	running.Go(func() { nodes.RunWithContext(ctx) })
	running.Go(func() { wait.UntilWithContext(ctx, round, 100*time.Millisecond) })
	return func() {
		cancel()
		running.Wait()
	}
}

// advance makes the next write that a node is due: its Ready condition, or else its taints.
func (b *booter) advance(ctx context.Context, cached *corev1.Node) error {
	number, _ := strconv.Atoi(cached.Labels[flawLabel])
	flaw := clouds.Flaw(number)
	if b.born[cached.Name].IsZero() {
		b.born[cached.Name] = time.Now()
		b.cluster.CrashDaemons(cached.Name, flaw == clouds.DeadAgent)
	}
	age := time.Since(b.born[cached.Name])
	ready := age >= bootStep && flaw != clouds.NeverReady
	agentIsUp := ready && age >= 2*bootStep && flaw != clouds.KeepsTaint

	node, nodes := cached.DeepCopy(), b.cluster.Client.CoreV1().Nodes()
	if reportReady(node, ready) {
		_, err := nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
		return err
	}
	setTaint(node, corev1.TaintNodeNotReady, !ready)
	setTaint(node, corev1.TaintNodeUnschedulable, node.Spec.Unschedulable)
	setTaint(node, clouds.StartupTaint, !agentIsUp)
	if equality.Semantic.DeepEqual(node.Spec.Taints, cached.Spec.Taints) {
		return nil
	}
	_, err := nodes.Update(ctx, node, metav1.UpdateOptions{})
	return err
}

// reportReady sets a node's Ready condition, and reports whether that has changed it.
func reportReady(node *corev1.Node, ready bool) bool {
	due := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastTransitionTime: metav1.Now()}
	if !ready {
		due.Status, due.Reason, due.Message = corev1.ConditionFalse, "KubeletNotReady", "container runtime network not ready"
	}
	if slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == due.Type && c.Status == due.Status }) {
		return false
	}
	node.Status.Conditions = []corev1.NodeCondition{due}
	return true
}

func setTaint(node *corev1.Node, key string, tainted bool) {
	hasKey := func(taint corev1.Taint) bool { return taint.Key == key }
	switch {
	case !tainted:
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, hasKey)
	case !slices.ContainsFunc(node.Spec.Taints, hasKey):
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
}
