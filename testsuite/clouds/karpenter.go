package clouds

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	nodePoolLabel = "karpenter.sh/nodepool"
	hashKey       = "karpenter.sh/nodepool-hash"
	zoneLabel     = "topology.kubernetes.io/zone"
)

// Karpenter plays the drift, provisioning and termination controllers. Where the real one launches for pending pods,
// it launches one machine for each that is deleted.
type Karpenter struct {
	simulation
	nodePools, claims objects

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
		name, err := k.launch(ctx, pool.Name, zone)
		require.NoError(k.tb, errors.Join(err, k.join(ctx, name, pool.Name, zone, "1")))
	}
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

func (k *Karpenter) reconcile(ctx context.Context) error {
	claims, err := k.claims.list(ctx, SiteLabel+"="+k.Name)
	for _, claim := range claims {
		err = errors.Join(err, k.reconcileClaim(ctx, claim))
	}
	return err
}

func (k *Karpenter) reconcileClaim(ctx context.Context, claim unstructured.Unstructured) error {
	name := claim.GetName()
	pool := claim.GetLabels()[PoolLabel]
	zone := claim.GetLabels()[zoneLabel]
	version := claim.GetAnnotations()[hashKey]
	joined := field(claim, "status", "nodeName") != ""
	switch {
	case claim.GetDeletionTimestamp() != nil:
		if _, err := k.launch(ctx, pool, zone); err != nil {
			return err
		}
		return k.finalize(ctx, k.claims, name)
	case joined && version != strconv.Itoa(k.version) && !k.drifted[name] && !k.stalled:
		k.drifted[name] = true
		return k.claims.setStatus(ctx, name, `{"conditions": [{"type": "Drifted", "status": "True", "reason": "NodePoolDrifted"}]}`)
	case joined, time.Since(k.born[name]) < k.Boot:
		return nil
	case k.broken != "":
		return k.claims.setStatus(ctx, name,
			`{"conditions": [{"type": "Launched", "status": "Unknown", "reason": "LaunchFailed", "message": %q}]}`, k.broken)
	}
	return k.join(ctx, name, pool, zone, version)
}

func (k *Karpenter) launch(ctx context.Context, pool, zone string) (string, error) {
	name := k.scoped(pool) + "-" + suffix()
	k.born[name] = time.Now()
	return name, k.claims.create(ctx, `{"metadata": {"name": %q, "finalizers": ["karpenter.sh/termination"],
		"annotations": {%q: "%d"}, "labels": {%q: %q, %q: %q, %q: %q, %q: %q}}}`,
		name, hashKey, k.version, nodePoolLabel, k.scoped(pool), PoolLabel, pool, zoneLabel, zone, SiteLabel, k.Name)
}

func (k *Karpenter) join(ctx context.Context, name, pool, zone, version string) error {
	if err := k.Cluster.AddNode(ctx, k.node(name, pool, zone, version, map[string]string{nodePoolLabel: k.scoped(pool)})); err != nil {
		return err
	}
	return k.claims.setStatus(ctx, name, `{"nodeName": %q, "providerID": "sandbox://%[1]s", "conditions": null}`, name)
}
