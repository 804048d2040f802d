package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// The workloads that pools may have beside web and memberSet.
const (
	singleton = "cdc"
	agent     = "agent"
)

// The reasons for which a singleton is stopped first.
const (
	byStrategy = "Recreate"
	bySelector = "stopFirst"
)

// pools is a plan of one tier, with a node pool in each of two zones, under a Deployment with a disruption budget.
type pools struct {
	provider             provider
	order, holds         string
	size, maxUnavailable int
	// members is nil unless the nodes also run a replicated system, and stopsFirst empty unless they run a singleton.
	members    *members
	stopsFirst string
	// dud is nil if the new machines work.
	dud *dud

	// These are set by deploy.
	cloud   clouds.Cloud
	entries []string
	// removed names the nodes that a migration has retired and listed.
	removed []string
}

func drawPools(d dice) *pools {
	p := &pools{
		provider: drawProvider(d), order: oneOf(d, byZone, byZone, sequential, parallel),
		size: oneOf(d, 2, 2, 3), maxUnavailable: oneOf(d, 1, 1, 2), holds: drawHolds(d, "nodes", true),
	}
	if d.oneIn(3) {
		p.provider = oneOf(d, aws, clusterAPI, karpenter, inPlace, migrate)
		p.dud = drawDud(d, p.provider)
		return p
	}
	if d.oneIn(3) {
		p.members = newMembers(d.millis(100, 500), d.IntN(3))
	}
	p.stopsFirst = oneOf(d, "", "", byStrategy, bySelector)
	return p
}

func (p *pools) String() string {
	text := fmt.Sprintf("nodePools: %s 2x%d", p.provider, p.size)
	if p.members != nil {
		text += ", a replicated system"
	}
	if p.stopsFirst != "" {
		text += ", a singleton by " + p.stopsFirst
	}
	if p.dud != nil {
		text += ", new machines " + p.dud.name
	}
	return text
}

func (p *pools) plan() string {
	drain, timeout := "", ""
	if p.stopsFirst == bySelector {
		drain = ", drain: {stopFirst: app=" + singleton + "}"
	}
	if p.dud != nil {
		timeout = fmt.Sprintf("    progressTimeout: %s\n", dudTimeout)
	}
	return fmt.Sprintf("tiers:\n  - name: nodes\n    nodePools: {order: %s, maxUnavailable: %d%s, pools: [%s]}\n%s%s",
		p.order, p.budget(), drain, strings.Join(p.entries, ", "), timeout, p.holds)
}

// budget leaves each pool a node for the pods.
func (p *pools) budget() int { return min(p.maxUnavailable, p.size-1) }

func (p *pools) writes() int {
	if p.dud != nil {
		return 2*p.size + 6
	}
	return 2 * p.size * 5
}

func (p *pools) company() Company { return OwnNodes }

func (p *pools) suffers() []faultKind {
	kinds := append(p.provider.suffers(), deletePod)
	if p.dud != nil {
		return slices.DeleteFunc(kinds, func(k faultKind) bool { return k == noCapacity || k == lateIllness })
	}
	if p.members != nil {
		kinds = append(kinds, followerLags, followerLags)
	}
	return append(kinds, abort)
}

func (p *pools) deploy(r *run) *referee.Referee {
	p.cloud = p.provider.start(r, clouds.Site{Cluster: r.Cluster, Name: r.Namespace, Boot: 200 * time.Millisecond})
	all := p.all()
	for _, pool := range all {
		p.entries = append(p.entries, p.cloud.AddPool(pool))
	}
	ref := r.Deploy(p.tenants(r)...)
	p.provider.publish(p.cloud, all)
	if p.dud != nil {
		p.dud.spoil(p.cloud)
	}
	return ref
}

func (p *pools) all() (all []clouds.Pool) {
	for _, zone := range []string{"a", "b"} {
		all = append(all, clouds.Pool{Name: "pool-" + zone, Zones: slices.Repeat([]string{zone}, p.size)})
	}
	return all
}

func (p *pools) tenants(r *run) []runtime.Object {
	here := sandbox.OnNodes(clouds.SiteLabel, r.Name)
	objects := []runtime.Object{sandbox.Deployment("web", 3, here), sandbox.DisruptionBudget("web", "web", 1)}
	if p.members != nil {
		objects = append(objects, p.members.declare(r, sandbox.StatefulSet(memberSet, 3, here)))
	}
	if p.dud != nil {
		objects = append(objects, sandbox.DaemonSet(agent, here))
	}
	if p.stopsFirst != "" {
		options := []sandbox.Option{here, sandbox.Image(singleton + ":1")}
		if p.stopsFirst == byStrategy {
			options = append(options, sandbox.Recreate())
		}
		r.Cluster.Script(r.Namespace, singleton+":1", sandbox.Script{Stop: sandbox.Span{Min: 300 * time.Millisecond}})
		objects = append(objects, sandbox.Deployment(singleton, 1, options...))
	}
	return objects
}

func (p *pools) inflict(r *run, f fault, last func()) bool {
	if f.kind == followerLags {
		return p.members.inflict(r, f, last)
	}
	return hitCloud(r, p.cloud, f, last)
}

func (p *pools) sicken(r *run, f fault) *illness {
	return sickenTarget(r, p.cloud.(*clouds.AWS), p.all(), f.pick)
}

func (p *pools) answerHalt(r *run, status rollout.Status) bool {
	return p.dud != nil && p.dud.answerHalt(r, status)
}

func (p *pools) startsMove(_ *run, event referee.Event) bool {
	before, ok := event.Previous.(*corev1.Node)
	return ok && !before.Spec.Unschedulable && event.Object.(*corev1.Node).Spec.Unschedulable
}

func (p *pools) rules(r *run, status rollout.Status) []referee.Rule {
	if p.provider.leavesOldNodes() {
		p.removeListedNodes(r, status)
	}
	if status.State == rollout.Aborted && len(status.Left) == 0 {
		// A machine that was being replaced takes its marks with it when it goes.
		require.NoError(r.t, sandbox.Until(r.t.Context(), func(context.Context) error {
			return r.seen().Judge(referee.NoLitter(r.Name))[0].Broken
		}))
	}
	rules := append(p.tenantRules(r, status), p.retiredOnce(status.State == rollout.Completed))
	if p.dud != nil {
		rules = append(rules, sparesHealthyNodes(p.stake()))
	}
	if !slices.ContainsFunc(r.seen(), func(e referee.Event) bool { return p.startsMove(r, e) }) {
		return rules
	}
	if p.provider.followsDemand() {
		if p.order != parallel {
			rules = append(rules, referee.DrainsInTurn(corev1.LabelTopologyZone, "app=web"))
		}
		return append(rules, referee.SuccessorFirst(clouds.VersionLabel+"=2"))
	}
	if p.order != parallel {
		rules = append(rules, referee.NodesInTurn(corev1.LabelTopologyZone))
	}
	return append(rules, referee.NodesWithinBudget(clouds.PoolLabel, p.budget()))
}

// drainedUnder returns the rule for drains, given the faults that struck. After a restart of the API server, the scheduler
// can go on for a minute with the nodes as it last saw them, and so bind a pod to a cordoned node at any moment.
func drainedUnder(applied []faultKind) referee.Rule {
	const tenants = "app, app!=" + agent
	if slices.Contains(applied, restartAPI) {
		return referee.EmptiedFirst(tenants)
	}
	return referee.DrainedFirst(tenants)
}

func (p *pools) tenantRules(r *run, status rollout.Status) []referee.Rule {
	rules := []referee.Rule{drainedUnder(r.applied), putBack(status)}
	if p.members != nil {
		rules = append(rules, p.members.unharmed())
	}
	if p.stopsFirst != "" {
		rules = append(rules, referee.NeverTwoAlive("app="+singleton))
	}
	return rules
}

// stake is how many nodes of each pool may be given up before a new one has been seen working, and in how many pools.
func (p *pools) stake() stake {
	switch {
	case p.provider.addsCapacity():
		return stake{}
	case p.order == parallel:
		return stake{nodes: p.budget(), pools: 2}
	default:
		return stake{nodes: p.budget(), pools: 1}
	}
}

// removeListedNodes does what a migration with no action leaves to its user. The rule for drains then judges those nodes too.
func (p *pools) removeListedNodes(r *run, status rollout.Status) {
	left := strings.Join(status.Left, "\n")
	for _, node := range r.seen().Last().Objects("nodes") {
		if node.GetAnnotations()["stagger.dev/retired"] != "" && strings.Contains(left, node.GetName()) {
			require.NoError(r.t, r.Cluster.RemoveNode(r.t.Context(), node.GetName()))
			p.removed = append(p.removed, node.GetName())
		}
	}
}

func (p *pools) retiredOnce(completed bool) referee.Rule {
	return referee.Rule{Name: "each machine replaced once", Judge: func(t referee.Timeline) (string, error) {
		retired, first := slices.Sorted(slices.Values(append(p.cloud.Retired(), p.removed...))), t.First()
		switch {
		case len(slices.Compact(slices.Clone(retired))) < len(retired):
			return "", fmt.Errorf("one was retired twice: %v", retired)
		case !completed:
		case len(retired) != 2*p.size || slices.ContainsFunc(retired, func(name string) bool { return first.Node(name) == nil }):
			return "", fmt.Errorf("%v were retired, which are not the %d first nodes", retired, 2*p.size)
		case p.cloud.Machines() != 2*p.size && !p.provider.followsDemand():
			return "", errors.New("a machine is leaked or missing")
		}
		return fmt.Sprint(len(retired), " were retired"), nil
	}}
}
