package vitess

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/activities/vitess/vtctld"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// Guard lets a drain or a workloads tier stop a tablet only as a vitess tier would restart it. A tablet's pod is one with a
// container named vttablet.
type Guard struct{ kind *Kind }

// Guard returns the guard, which shares the kind's connections.
func (k *Kind) Guard() Guard { return Guard{k} }

// eviction is a tablet that would be stopped, in its shard.
type eviction struct {
	*tier
	pod   *corev1.Pod
	group *group
	in    *installation
}

// bufferClaim is what a reparent takes all of, and a gate or a vtctld that stops one part: the queries that a gate has
// buffered fail when it goes, and a reparent ends with its vtctld.
func bufferClaim(pod *corev1.Pod, parts int) rollout.Claim {
	return rollout.Claim{Of: "the gates' buffers in namespace " + pod.Namespace, Count: parts, Limit: wholeBuffer}
}

const wholeBuffer = 1000

func isTablet(pod *corev1.Pod) bool { return containerNamed(pod.Spec.Containers, "vttablet") != nil }

// Needs asks for the way to vtctld and the gates, and for the nodes, which tell where a successor would be safe.
func (g Guard) Needs(stop guard.Stop) []kube.Need {
	if !isTablet(stop.Pod) || stop.Reason == guard.KubernetesRoll {
		return nil
	}
	return append(stop.Cluster.DialNeeds(stop.Pod.Namespace), kube.Need{Verbs: "list watch", Resource: "nodes"})
}

// GoesLast is true of a primary, so that its successor is a tablet that has been replaced already.
func (g Guard) GoesLast(ctx context.Context, stop guard.Stop) (bool, error) {
	if !isTablet(stop.Pod) {
		return false, nil
	}
	t, err := g.open(ctx, stop)
	if err != nil {
		return false, err
	}
	records, err := t.readRecords(ctx, 2*recheck)
	pod := t.describe(stop.Pod.Name, stop.Pod, judge(stop.Pod))
	return slices.ContainsFunc(records, func(r shard.Record) bool { return r.Type == shard.Primary && pod.IsAt(r.Hostname) }), err
}

// Judge holds a tablet while its shard can't spare it, and keeps reparents apart from gates and vtctlds that stop.
func (g Guard) Judge(ctx context.Context, stop guard.Stop) (guard.Ruling, error) {
	pod := stop.Pod
	if containerNamed(pod.Spec.Containers, "vtgate") != nil || containerNamed(pod.Spec.Containers, "vtctld") != nil {
		return guard.Ruling{Claims: []rollout.Claim{bufferClaim(pod, 1)}}, nil
	}
	if isTablet(pod) && stop.Reason == guard.KubernetesRoll {
		return guard.Ruling{}, rollout.Fail("", "Kubernetes would restart Vitess tablets with no reparent; "+
			"give their StatefulSet the updateStrategy OnDelete, and preferably roll it in a vitess tier")
	}
	e, err := g.find(ctx, stop)
	if e == nil {
		return guard.Ruling{}, err
	}
	if e.group == nil {
		return guard.Ruling{WaitsFor: e.unregistered(), Recheck: 2 * recheck}, nil
	}
	ruling := guard.Ruling{Claims: []rollout.Claim{shardClaim(e.group.name)}, Recheck: recheck}
	if terminating(pod) {
		return ruling, nil
	}
	a, err := e.assess(ctx, e.group, e.in.gatePods, lately)
	if err != nil {
		return ruling, err
	}
	_, interrupted, err := e.interrupted(ctx, a)
	if tablet, _ := a.OnPod(pod.Name); tablet.Type == shard.Primary || interrupted {
		ruling.Claims = append(ruling.Claims, reparentClaim(e.group.name.Keyspace), bufferClaim(pod, wholeBuffer))
	}
	if interrupted || a.next().Action == shard.Reparent {
		ruling.First = "Reparent shard " + a.Name.String() + " away from " + pod.Name
	}
	if ruling.Interrupted = interrupted; interrupted || err != nil {
		return ruling, err
	}
	ruling.WaitsFor, err = e.verdict(a)
	return ruling, err
}

// Clear reparents a primary away, and lets the pod go once the shard is healthy again. Repeating it is safe, as the
// reparent names the expected primary.
func (g Guard) Clear(ctx context.Context, stop guard.Stop) (string, error) {
	e, err := g.find(ctx, stop)
	if e == nil {
		return "", err
	}
	if e.group == nil {
		return e.unregistered(), nil
	}
	e.deciding = time.Now()
	a, err := e.assess(ctx, e.group, e.in.gatePods, 0)
	if err != nil {
		return "", err
	}
	before, interrupted, err := e.interrupted(ctx, a)
	switch decision := a.next(); {
	case err != nil:
	case interrupted:
		err = e.mend(ctx, e.group, e.in, a.Shard, before.From, before.To)
	case decision.Action == shard.Reparent:
		if err = e.intend(ctx, decision); err == nil {
			err = e.reparent(ctx, e.group, e.in, decision.Tablet.Alias, decision.Successor.Alias)
		}
	case decision.Action.Acts() && decision.Tablet.Status.Answered && a.RunsOlderMySQL(decision.Tablet):
		// The shard is half rolled, so the tablet will come back on the newer series.
		return "", e.prepareUpgrade(ctx, decision.Tablet.Alias)
	default:
		return e.verdict(a)
	}
	if refusal, refused := errors.AsType[*vtctld.Refusal](err); refused {
		err = rollout.Fail("shard "+a.Name.String(), "%v; see to that, then resume", refusal)
	}
	return "the gates to see the new primary of shard " + a.Name.String(), err
}

// Rejoined waits until the new pod's tablet replicates and the gates see it.
func (g Guard) Rejoined(ctx context.Context, successor guard.Stop) (guard.Ruling, error) {
	e, err := g.find(ctx, successor)
	if e == nil {
		return guard.Ruling{}, err
	}
	if e.group == nil {
		return guard.Ruling{WaitsFor: e.unregistered(), Recheck: 2 * recheck}, nil
	}
	a, err := e.assess(ctx, e.group, e.in.gatePods, lately)
	tablet, _ := a.OnPod(e.pod.Name)
	return guard.Ruling{WaitsFor: tablet.Trouble, Recheck: recheck}, err
}

func (e *eviction) verdict(a assessment) (waitsFor string, err error) {
	switch decision, failure := a.next(), e.primaryFailure(a); {
	case failure != nil:
		return "", failure
	case a.PrimaryFault() != "":
		return a.Trouble(), nil
	case decision.Action == shard.Halt && e.Tier.NodePools == nil:
		return "", rollout.Fail("shard "+a.Name.String(), "%s, in a vitess tier", decision.Reason)
	case decision.Action == shard.Halt:
		return "", rollout.Fail("shard "+a.Name.String(), "%s, under drain.vitess", decision.Reason)
	default:
		return decision.Reason, nil
	}
}

// unregistered lets a pod go that is down and that vtctld knows nothing of.
func (e *eviction) unregistered() string {
	if isUnavailable(e.pod) {
		return ""
	}
	return e.pod.Name + " to register as a tablet"
}

// open connects to the Vitess cluster of a tablet's pod. Only a drain has settings for that.
func (g Guard) open(ctx context.Context, stop guard.Stop) (*tier, error) {
	request, options := stop.Request, plan.VitessDrain{}
	if pools := request.Tier.NodePools; pools != nil {
		options = pools.Drain.Vitess
		// A node rollout's own rollback is no reason to restart a tablet that is Ready, and the units that it skips are nodes.
		request.Goal, request.Skip = rollout.Goal{}, nil
	}
	return g.kind.open(ctx, request, plan.Vitess{
		Namespace: stop.Pod.Namespace, VitessCluster: stop.Pod.Labels[clusterLabel], Vtctld: options.Vtctld,
		BufferCooldown: options.BufferCooldown, MaxReplicationLag: options.MaxReplicationLag, AllowBlockedWrites: options.AllowBlockedWrites,
	})
}

// find returns nil for a pod that is no tablet's.
func (g Guard) find(ctx context.Context, stop guard.Stop) (*eviction, error) {
	pod := stop.Pod
	if !isTablet(pod) {
		return nil, nil
	}
	if failure := overExternalMySQL(pod); failure != nil && !terminating(pod) {
		return nil, failure
	}
	t, err := g.open(ctx, stop)
	if err != nil {
		return nil, err
	}
	e := &eviction{tier: t, pod: pod, in: &installation{}}
	if e.in.gatePods, err = t.session.podsOf(ctx, t.cluster, "vtgate"); err != nil {
		return nil, err
	}
	if err := e.gatherShard(ctx); err != nil {
		return nil, err
	}
	return e, nil
}

// gatherShard marks the pod as the only outdated one of its shard, so that the shard's own rules decide on it.
func (e *eviction) gatherShard(ctx context.Context) error {
	pods, err := e.session.podsOf(ctx, e.cluster, "vttablet")
	if err != nil {
		return err
	}
	tenants := make([]tenant, len(pods))
	for i, pod := range pods {
		tenants[i].Pod = new(e.describe(pod.Name, pod, judge(pod)))
		if owner := metav1.GetControllerOf(pod); owner != nil {
			tenants[i].owner = owner.UID
		}
	}
	homes, err := e.findShards(ctx, tenants)
	name, placed := homes[e.pod.Name]
	if err != nil || !placed {
		return err
	}
	e.group = &group{name: name}
	for i, tenant := range tenants {
		if homes[tenant.Name] != name {
			continue
		}
		node, err := e.cluster.Nodes().Get(ctx, pods[i].Spec.NodeName)
		if err != nil {
			return err
		}
		tenant.Outdated, tenant.Doomed = tenant.Name == e.pod.Name, node != nil && awaitsDrain(node)
		e.group.pods = append(e.group.pods, *tenant.Pod)
	}
	return nil
}

func awaitsDrain(node *corev1.Node) bool {
	return node.Spec.Unschedulable ||
		slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return strings.HasPrefix(taint.Key, "stagger.dev/") })
}
