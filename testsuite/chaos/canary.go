package chaos

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/gateway"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// canary is a plan that widens a Canary tier in steps, behind an HTTPRoute.
type canary struct {
	replicas int
	// shares are the contender's percentages before its promotion, and holds what follows each of those steps.
	shares []int
	holds  []string

	// asked counts the samples of the webhook check.
	asked atomic.Int32
}

const webhookCheck = "check: {webhook: smoke}"

func drawCanary(d dice) *canary {
	c := &canary{replicas: d.between(2, 5), shares: oneOf(d, []int{25}, []int{50}, []int{10, 75}, []int{50, 100})}
	for i := range c.shares {
		c.holds = append(c.holds, oneOf(d, "soak: 1s", webhookCheck, fmt.Sprint("approval: step-", i)))
	}
	return c
}

func (c *canary) String() string {
	return fmt.Sprintf("canary: %d replicas by %v", c.replicas, c.shares)
}

func (c *canary) plan() string {
	text := "steps:\n"
	for i, share := range c.shares {
		text += fmt.Sprintf("  - {name: s%d, extendTo: [sandbox], capacity: {incumbent: %d, contender: %d}, after: [{%s}]}\n",
			i, 100-share, share, c.holds[i])
	}
	return text + fmt.Sprintf(`  - {name: all, after: [{approval: %s}]}
tiers:
  - name: web
    workloads: {namespace: $NAMESPACE, names: [deployment/web], images: {app: %q}, strategy: Canary, httpRoute: web, trafficDelay: %s}
`, lastApproval, newImage, gateway.TrafficLag)
}

func (c *canary) writes() int { return 19 + 4*len(c.shares) }

func (c *canary) company() Company { return OwnNodes }

func (c *canary) suffers() []faultKind { return []faultKind{rollBack, abort} }

func (c *canary) deploy(r *run) *referee.Referee {
	ctx := r.t.Context()
	webhook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { c.asked.Add(1) }))
	r.t.Cleanup(webhook.Close)
	r.Settings(fmt.Sprintf("endpoints: [{name: smoke, webhook: %q}]", webhook.URL))
	node := sandbox.Node{Name: r.nodeIn("a"), Zone: "a", Labels: map[string]string{clouds.SiteLabel: r.Name}}
	require.NoError(r.t, r.Cluster.AddNode(ctx, node))
	require.NoError(r.t, r.Cluster.Deploy(ctx, r.Namespace,
		sandbox.Deployment("web", int32(c.replicas), sandbox.OnNodes(clouds.SiteLabel, r.Name)),
		gateway.Service("web"), gateway.Route("web", "web")))
	r.Cluster.Script(r.Namespace, "", sandbox.Script{Start: sandbox.Span{Min: 100 * time.Millisecond, Max: 700 * time.Millisecond}})
	return referee.Watch(r.t, r.Cluster, r.Namespace, gateway.Routes())
}

func (c *canary) startsMove(_ *run, event referee.Event) bool {
	_, isDeployment := event.Object.(*appsv1.Deployment)
	isOurs := isDeployment || event.Resource == gateway.Routes().Resource
	hasNewSpec := event.Previous == nil || event.Previous.GetGeneration() != event.Object.GetGeneration()
	return isOurs && hasNewSpec
}

func (c *canary) rules(r *run, status rollout.Status) []referee.Rule {
	require.NoError(r.t, r.Cluster.WaitReady(r.t.Context(), r.Namespace))
	rules := []referee.Rule{referee.AtLeastReady("name=web", c.replicas), referee.CapacityBeforeTraffic("web", c.replicas), c.putAway()}
	web := tier{name: "web", shape: deployment}
	switch status.State {
	case rollout.Completed:
		require.Equal(r.t, slices.Contains(c.holds, webhookCheck), c.asked.Load() > 0, "whether the webhook was asked")
		return append(rules, endsOn(web, newImage, harm{}))
	case rollout.RolledBack:
		return append(rules, endsOn(web, oldImage, harm{}))
	default:
		return rules
	}
}

func (c *canary) putAway() referee.Rule {
	return referee.Rule{Name: "the canary is put away", Judge: func(timeline referee.Timeline) (string, error) {
		last := timeline.Last()
		if !reflect.DeepEqual(timeline.First().Route("web").Object["spec"], last.Route("web").Object["spec"]) {
			return "", errors.New("the route is not as it was")
		}
		for _, object := range last.Objects("deployments") {
			d := object.(*appsv1.Deployment)
			isIncumbentAsItWas := d.Name == "web" && !d.Spec.Paused && int(*d.Spec.Replicas) == c.replicas
			if d.DeletionTimestamp == nil && !isIncumbentAsItWas {
				return "", fmt.Errorf("%s is left with %d replicas, paused %t", d.Name, *d.Spec.Replicas, d.Spec.Paused)
			}
		}
		return "the route and the incumbent are as they were", nil
	}}
}
