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

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// pools is a plan of one tier, with a node pool in each of two zones, under a Deployment with a disruption budget.
type pools struct {
	provider, order, holds string
	size, maxUnavailable   int

	// These are set by deploy.
	cloud   clouds.Cloud
	entries []string
}

func drawPools(d dice) *pools {
	return &pools{
		provider: oneOf(d, "aws", "clusterAPI", "karpenter", "inPlace"), order: oneOf(d, byZone, byZone, sequential, parallel),
		size: d.between(2, 3), maxUnavailable: oneOf(d, 1, 1, 2), holds: drawHolds(d, "nodes", true),
	}
}

func (p *pools) String() string { return fmt.Sprintf("nodePools: %s 2x%d", p.provider, p.size) }

func (p *pools) plan() string {
	return fmt.Sprintf("tiers:\n  - name: nodes\n    nodePools: {order: %s, maxUnavailable: %d, pools: [%s]}\n%s",
		p.order, p.budget(), strings.Join(p.entries, ", "), p.holds)
}

// budget leaves each pool a node for the pods.
func (p *pools) budget() int { return min(p.maxUnavailable, p.size-1) }

// followsDemand says that the pools keep no size.
func (p *pools) followsDemand() bool { return p.provider == "karpenter" }

func (p *pools) writes() int { return 2 * p.size * 5 }

func (p *pools) company() Company { return OwnNodes }

func (p *pools) suffers() []faultKind { return []faultKind{deletePod, abort} }

func (p *pools) deploy(r *run) *referee.Referee {
	site := clouds.Site{Cluster: r.Cluster, Name: r.Namespace, Boot: 200 * time.Millisecond}
	switch p.provider {
	case "aws":
		cloud := clouds.NewAWS(r.t, site)
		for name, value := range cloud.Environment() {
			r.Setenv(name, value)
		}
		p.cloud = cloud
	case "clusterAPI":
		p.cloud = clouds.NewClusterAPI(r.t, site, r.Cluster, "v1beta2")
	case "karpenter":
		p.cloud = clouds.NewKarpenter(r.t, site)
	default:
		// A command whose worker dies between the claim and the start is never run, so the action is a Job.
		cloud := clouds.NewMetal(r.t, site)
		cloud.WatchJobs()
		r.Settings(`nodeActions: [{name: reboot, job: {image: "tools:1", command: [reboot]}}]`)
		p.cloud = cloud
	}
	for _, zone := range []string{"a", "b"} {
		p.entries = append(p.entries, p.cloud.AddPool(clouds.Pool{Name: "pool-" + zone, Zones: slices.Repeat([]string{zone}, p.size)}))
	}
	ref := r.Deploy(sandbox.Deployment("web", 3, sandbox.OnNodes(clouds.SiteLabel, r.Name)), sandbox.DisruptionBudget("web", "web", 1))
	p.cloud.Publish()
	return ref
}

func (p *pools) startsMove(_ *run, event referee.Event) bool {
	before, ok := event.Previous.(*corev1.Node)
	return ok && !before.Spec.Unschedulable && event.Object.(*corev1.Node).Spec.Unschedulable
}

func (p *pools) rules(r *run, status rollout.Status) []referee.Rule {
	if status.State == rollout.Aborted && len(status.Left) == 0 {
		// A machine that was being replaced takes its marks with it when it goes.
		require.NoError(r.t, sandbox.Until(r.t.Context(), func(context.Context) error {
			return r.seen().Judge(referee.NoLitter(r.Name))[0].Broken
		}))
	}
	rules := []referee.Rule{referee.DrainedFirst("app=web"), p.retiredOnce(status.State == rollout.Completed)}
	if !slices.ContainsFunc(r.seen(), func(e referee.Event) bool { return p.startsMove(r, e) }) {
		return rules
	}
	if p.followsDemand() {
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

func (p *pools) retiredOnce(completed bool) referee.Rule {
	return referee.Rule{Name: "each machine replaced once", Judge: func(t referee.Timeline) (string, error) {
		retired, first := slices.Sorted(slices.Values(p.cloud.Retired())), t.First()
		switch {
		case len(slices.Compact(slices.Clone(retired))) < len(retired):
			return "", fmt.Errorf("one was retired twice: %v", retired)
		case !completed:
		case len(retired) != 2*p.size || slices.ContainsFunc(retired, func(name string) bool { return first.Node(name) == nil }):
			return "", fmt.Errorf("%v were retired, which are not the %d first nodes", retired, 2*p.size)
		case p.cloud.Machines() != 2*p.size && !p.followsDemand():
			return "", errors.New("a machine is leaked or missing")
		}
		return fmt.Sprint(len(retired), " were retired"), nil
	}}
}
