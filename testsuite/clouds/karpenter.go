package clouds

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	nodePoolLabel = "karpenter.sh/nodepool"
	hashKey       = "karpenter.sh/nodepool-hash"
	zoneLabel     = "topology.kubernetes.io/zone"
)

// Karpenter plays the drift, provisioning, lifecycle and termination controllers. Like the real one, it launches machines
// only for pods that are pending, and deletes a claim that it can't launch.
type Karpenter struct {
	simulation
	nodePools, claims objects
	launcher          launcher

	pools   []Pool
	version int
	born    map[string]time.Time
	drifted map[string]bool
	stalled bool
}

// NewKarpenter starts the simulation for a test.
func NewKarpenter(tb testing.TB, site Site) *Karpenter {
	k := &Karpenter{simulation: simulation{Site: site, tb: tb}, version: 1, born: map[string]time.Time{}, drifted: map[string]bool{}}
	for kind, into := range map[string]*objects{"NodePool": &k.nodePools, "NodeClaim": &k.claims} {
		crd := sandbox.CRD{Group: "karpenter.sh", Kind: kind, Versions: []string{"v1"}, ClusterScoped: true}
		require.NoError(tb, site.Cluster.InstallCRDs(tb.Context(), crd))
		*into = objectsOf(site.Cluster, crd, "")
	}
	k.launcher.template = func(at place) sandbox.Node { return k.nodeOf("", at, strconv.Itoa(k.version)) }
	k.run(100*time.Millisecond, k.reconcile)
	return k
}

// AddPool implements Cloud. The NodePool's budgets leave drift to Stagger.
func (k *Karpenter) AddPool(pool Pool) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	ctx := k.tb.Context()
	require.NoError(k.tb, k.nodePools.create(ctx, `{"metadata": {"name": %q, "annotations": {%q: "1"}},
		"spec": {"disruption": {"budgets": [{"nodes": "10%%"}, {"nodes": "0", "reasons": ["Drifted"]}]}}}`, k.scoped(pool.Name), hashKey))
	for _, zone := range pool.Zones {
		at := place{pool.Name, zone}
		name, err := k.launch(ctx, at)
		require.NoError(k.tb, errors.Join(err, k.Cluster.AddNode(ctx, k.nodeOf(name, at, "1")), k.setConditions(ctx, name, initialized)))
	}
	k.launcher.add(pool)
	k.pools = append(k.pools, pool)
	return fmt.Sprintf("{name: %s, karpenter: {nodePool: %s}}", pool.Name, k.scoped(pool.Name))
}

// Publish implements Cloud. The claims are marked as drifted a moment later.
func (k *Karpenter) Publish() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.version++
	for _, pool := range k.pools {
		err := k.nodePools.patch(k.tb.Context(), k.scoped(pool.Name), `{"metadata": {"annotations": {%q: "%d"}}}`, hashKey, k.version)
		require.NoError(k.tb, err)
	}
}

// SetBudgets replaces a pool's disruption budgets with a JSON list.
func (k *Karpenter) SetBudgets(pool, budgets string) {
	require.NoError(k.tb, k.nodePools.patch(k.tb.Context(), k.scoped(pool), `{"spec": {"disruption": {"budgets": %s}}}`, budgets))
}

// Stall keeps drift from being noticed.
func (k *Karpenter) Stall(stalled bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stalled = stalled
}

// Machines implements Cloud.
func (k *Karpenter) Machines() int {
	claims, err := k.claims.list(k.tb.Context(), SiteLabel+"="+k.Name)
	require.NoError(k.tb, err)
	return len(claims)
}

// SetUnready says why Karpenter would launch nothing for a pool.
func (k *Karpenter) SetUnready(pool, reason string) {
	require.NoError(k.tb, k.nodePools.setStatus(k.tb.Context(), k.scoped(pool), `{"conditions": [
		{"type": "Ready", "status": "False"}, {"type": "NodeClassReady", "status": "False", "message": %q}]}`, reason))
}

func (k *Karpenter) reconcile(ctx context.Context) error {
	claims, err := k.claims.list(ctx, SiteLabel+"="+k.Name)
	starting := map[place]bool{}
	for _, claim := range claims {
		at := place{claim.GetLabels()[PoolLabel], claim.GetLabels()[zoneLabel]}
		starting[at] = starting[at] || !isInitialized(claim)
		err = errors.Join(err, k.reconcileClaim(ctx, claim, at))
	}
	pods, listErr := k.unschedulable(ctx)
	if at, pod := k.launcher.due(pods, func(at place) bool { return starting[at] }); pod != nil && err == nil {
		_, err = k.launch(ctx, at)
	}
	return errors.Join(err, listErr)
}

// The conditions of a claim that has a node.
const (
	registered  = `{"type": "Initialized", "status": "Unknown", "message": "Node status is NotReady, or a startup taint still exists"}`
	initialized = `{"type": "Initialized", "status": "True"}`
	drifted     = initialized + `, {"type": "Drifted", "status": "True", "reason": "NodePoolDrifted"}`
)

func isInitialized(claim unstructured.Unstructured) bool {
	conditions, _, _ := unstructured.NestedSlice(claim.Object, "status", "conditions")
	return len(conditions) > 0 && field(unstructured.Unstructured{Object: conditions[0].(map[string]any)}, "status") == "True"
}

func (k *Karpenter) reconcileClaim(ctx context.Context, claim unstructured.Unstructured, at place) error {
	name := claim.GetName()
	version := claim.GetAnnotations()[hashKey]
	joined := field(claim, "status", "nodeName") != ""
	switch {
	case claim.GetDeletionTimestamp() != nil && !joined:
		return k.claims.patch(ctx, name, `{"metadata": {"finalizers": null}}`)
	case claim.GetDeletionTimestamp() != nil:
		return k.finalize(ctx, k.claims, name)
	case joined && !isInitialized(claim) && k.isUp(name):
		return k.setConditions(ctx, name, initialized)
	case isInitialized(claim) && version != strconv.Itoa(k.version) && !k.drifted[name] && !k.stalled:
		k.drifted[name] = true
		return k.setConditions(ctx, name, drifted)
	case joined, time.Since(k.born[name]) < k.Boot:
		return nil
	case k.broken != "":
		err := k.nodePools.setStatus(ctx, k.scoped(at.pool),
			`{"conditions": [{"type": "NodeRegistrationHealthy", "status": "False", "message": %q}]}`, k.broken)
		return errors.Join(err, k.claims.Delete(ctx, name, metav1.DeleteOptions{}))
	}
	return errors.Join(k.register(ctx, k.nodeOf(name, at, version)), k.setConditions(ctx, name, registered))
}

func (k *Karpenter) launch(ctx context.Context, at place) (string, error) {
	name := k.scoped(at.pool) + "-" + suffix()
	k.born[name] = time.Now()
	return name, k.claims.create(ctx, `{"metadata": {"name": %q, "finalizers": ["karpenter.sh/termination"],
		"annotations": {%q: "%d"}, "labels": {%q: %q, %q: %q, %q: %q, %q: %q}}}`,
		name, hashKey, k.version, nodePoolLabel, k.scoped(at.pool), PoolLabel, at.pool, zoneLabel, at.zone, SiteLabel, k.Name)
}

func (k *Karpenter) nodeOf(name string, at place, version string) sandbox.Node {
	node := k.node(name, at.pool, at.zone, version, map[string]string{nodePoolLabel: k.scoped(at.pool)})
	node.CPUs = ElasticCPUs
	return node
}

func (k *Karpenter) setConditions(ctx context.Context, name, conditions string) error {
	return k.claims.setStatus(ctx, name, `{"nodeName": %q, "providerID": "sandbox://%[1]s", "conditions": [%s]}`, name, conditions)
}
