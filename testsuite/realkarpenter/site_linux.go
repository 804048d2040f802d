package realkarpenter

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/sandbox"
)

// The zones of the kwok provider.
const (
	ZoneA = "test-zone-a"
	ZoneB = "test-zone-b"
)

// NodePoolLabel has the name of a node's NodePool.
const NodePoolLabel = "karpenter.sh/nodepool"

// A Site is one test's share of a Karpenter: a NodeClass, and NodePools whose nodes have the labels of package clouds. Each
// node has two CPUs, of which pods may request 1.9.
type Site struct {
	// Name is that of the NodeClass. It prefixes those of the NodePools, and is the nodes' clouds.SiteLabel.
	Name string

	tb        testing.TB
	karpenter *Karpenter
	cluster   *sandbox.Cluster
}

// A Pool describes a NodePool.
type Pool struct {
	Name  string
	Zones []string
	// Replicas makes the NodePool static. Otherwise it has no node until a pod asks for one.
	Replicas int
	// ConsolidateAfter defaults to Never.
	ConsolidateAfter string
}

// NewSite creates a site, which is removed when the test ends. A test that fails logs what Karpenter said of it.
func (k *Karpenter) NewSite(tb testing.TB, name string) *Site {
	tb.Helper()
	s := &Site{Name: name, tb: tb, karpenter: k, cluster: k.cluster}
	require.NoError(tb, create(tb.Context(), k.cluster,
		fmt.Sprintf("{apiVersion: karpenter.kwok.sh/v1alpha1, kind: KWOKNodeClass, metadata: {name: %s}, spec: {}}", name)))
	tb.Cleanup(func() {
		if tb.Failed() {
			tb.Log("Karpenter's log:\n" + s.log())
		}
		_ = k.cluster.Dynamic.Resource(nodePools).DeleteCollection(context.Background(), metav1.DeleteOptions{}, s.own())
	})
	return s
}

// NodePool returns the name of a pool's NodePool.
func (s *Site) NodePool(pool string) string { return s.Name + "-" + strings.ToLower(pool) }

// poolManifest leaves drift to Stagger. Its first startup taint stands in for an admission plugin that the sandbox turns off.
const poolManifest = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: $NODEPOOL, labels: {` + clouds.SiteLabel + `: $SITE}}
spec:
  replicas: $REPLICAS
  disruption:
    consolidateAfter: $CONSOLIDATE
    budgets: [{nodes: "10%"}, {nodes: "0", reasons: [Drifted]}]
  template:
    metadata:
      labels: {` + clouds.SiteLabel + `: $SITE, ` + clouds.PoolLabel + `: $POOL, ` + clouds.VersionLabel + `: "1"}
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: $SITE}
      startupTaints:
        - {key: ` + corev1.TaintNodeNotReady + `, effect: NoSchedule}
        - {key: ` + clouds.StartupTaint + `, effect: NoSchedule}
      requirements:
        - {key: topology.kubernetes.io/zone, operator: In, values: [$ZONES]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c-2x-amd64-linux]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
`

// AddPool creates a NodePool at version 1, and waits until it is Ready. It returns the pool's entry in a plan.
func (s *Site) AddPool(pool Pool) string {
	s.tb.Helper()
	name, replicas := s.NodePool(pool.Name), "null"
	if pool.Replicas > 0 {
		replicas = fmt.Sprint(pool.Replicas)
	}
	manifest := strings.NewReplacer("$NODEPOOL", name, "$SITE", s.Name, "$POOL", pool.Name, "$REPLICAS", replicas,
		"$CONSOLIDATE", cmp.Or(pool.ConsolidateAfter, "Never"), "$ZONES", strings.Join(pool.Zones, ", ")).Replace(poolManifest)
	require.NoError(s.tb, create(s.tb.Context(), s.cluster, manifest))
	s.awaitCondition(nodePools, "Ready", metav1.ConditionTrue)
	return fmt.Sprintf("{name: %s, karpenter: {nodePool: %s}}", pool.Name, name)
}

// Publish takes every NodePool to version 2, whose nodes have the flaw, and waits until all NodeClaims have drifted.
func (s *Site) Publish(flaw clouds.Flaw) {
	s.tb.Helper()
	s.patchPools(fmt.Sprintf(`{"spec": {"template": {"metadata": {"labels": {%q: "2", %q: "%d"}}}}}`, clouds.VersionLabel, flawLabel, flaw))
	s.awaitCondition(nodeClaims, "Drifted", metav1.ConditionTrue)
}

// BreakClass makes the NodeClass not Ready, and waits until the NodePools show it. Karpenter launches nothing for them then.
func (s *Site) BreakClass(message string) {
	s.tb.Helper()
	s.patch(nodeClasses, s.Name, fmt.Sprintf(
		`{"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "Broken", "message": %q, "lastTransitionTime": %q}]}}`,
		message, time.Now().Format(time.RFC3339)), "status")
	s.awaitCondition(nodePools, "Ready", metav1.ConditionFalse)
}

// KeepFromJoining has further machines launch, and never register a node.
func (s *Site) KeepFromJoining() {
	s.tb.Helper()
	s.patch(nodeClasses, s.Name, `{"spec": {"nodeRegistrationDelay": "24h"}}`)
}

// LimitCPUs sets the limit of every NodePool.
func (s *Site) LimitCPUs(cpus int) {
	s.tb.Helper()
	s.patchPools(fmt.Sprintf(`{"spec": {"limits": {"cpu": "%d"}}}`, cpus))
}

// Claims names the NodeClaims. Further selectors narrow the list.
func (s *Site) Claims(selectors ...string) (names []string) {
	s.tb.Helper()
	for _, claim := range s.list(nodeClaims, selectors...) {
		names = append(names, claim.GetName())
	}
	return names
}

// AwaitInitialized waits until Karpenter has initialized the nodes of all NodeClaims.
func (s *Site) AwaitInitialized() {
	s.tb.Helper()
	s.awaitCondition(nodeClaims, "Initialized", metav1.ConditionTrue)
}

// Deleted names the NodeClaims that Stagger has asked to delete, once for each request. The sandbox needs its audit log.
func (s *Site) Deleted() (names []string) {
	s.tb.Helper()
	writes, err := s.cluster.Writes(sandbox.StaggerUser)
	require.NoError(s.tb, err)
	for _, write := range writes {
		if write.Verb == "delete" && write.Resource == nodeClaims.Resource && strings.HasPrefix(write.Name, s.Name) {
			names = append(names, write.Name)
		}
	}
	return names
}

func (s *Site) own(selectors ...string) metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: strings.Join(slices.Concat(selectors, []string{clouds.SiteLabel + "=" + s.Name}), ",")}
}

func (s *Site) list(resource schema.GroupVersionResource, selectors ...string) []unstructured.Unstructured {
	s.tb.Helper()
	list, err := s.cluster.Dynamic.Resource(resource).List(s.tb.Context(), s.own(selectors...))
	require.NoError(s.tb, err)
	return list.Items
}

func (s *Site) patchPools(patch string) {
	s.tb.Helper()
	for _, pool := range s.list(nodePools) {
		s.patch(nodePools, pool.GetName(), patch)
	}
}

func (s *Site) patch(resource schema.GroupVersionResource, name, patch string, subresources ...string) {
	s.tb.Helper()
	_, err := s.cluster.Dynamic.Resource(resource).Patch(s.tb.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
	require.NoError(s.tb, err)
}

// awaitCondition waits until all the site's objects of a resource have a condition. It fails at once if Karpenter exits.
func (s *Site) awaitCondition(resource schema.GroupVersionResource, condition string, status metav1.ConditionStatus) {
	s.tb.Helper()
	ctx, cancel := context.WithTimeout(s.tb.Context(), sandbox.Patience)
	defer cancel()
	require.NoError(s.tb, s.karpenter.process.WaitReady(ctx, func(context.Context) error {
		for _, object := range s.list(resource) {
			var parsed struct {
				Status struct {
					Conditions []metav1.Condition `json:"conditions"`
				} `json:"status"`
			}
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &parsed); err != nil {
				return err
			}
			if !meta.IsStatusConditionPresentAndEqual(parsed.Status.Conditions, condition, status) {
				return fmt.Errorf("%s is not %s=%s: %v", object.GetName(), condition, status, parsed.Status.Conditions)
			}
		}
		return nil
	}))
}

// log returns the lines of Karpenter's log that name the site.
func (s *Site) log() string {
	text, _ := os.ReadFile(s.karpenter.logFile())
	var own strings.Builder
	for line := range strings.Lines(string(text)) {
		if strings.Contains(line, s.Name) {
			own.WriteString(line)
		}
	}
	return own.String()
}
