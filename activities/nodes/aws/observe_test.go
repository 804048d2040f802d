package aws

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/testsuite/clouds"
)

// An account is the provider and a simulated AWS with no cluster, in which an instance stays Pending.
type account struct {
	*clouds.AWS
	t        *testing.T
	provider *Provider
	scope    pool.Scope
}

// newAccount makes one pool of groups named g0, g1 and so on, each with an outdated instance.
func newAccount(t *testing.T, groups int) *account {
	cloud := clouds.NewAWS(t, clouds.Site{Name: "unit", Boot: time.Hour})
	for name, value := range cloud.Environment() {
		t.Setenv(name, value)
	}
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	t.Setenv("AWS_PROFILE", "")
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	tags := map[string]string{"pool": "ours"}
	for i := range groups {
		cloud.AddGroup(clouds.Pool{Name: fmt.Sprint("g", i), Zones: []string{"a"}}, func(g *clouds.Group) {
			g.NeverJoin, g.Tags, g.Max = true, tags, 9
		})
	}
	cloud.Publish()
	scope := pool.Scope{Cluster: &kube.Cluster{}, Pool: plan.Pool{AWS: &plan.AWSPool{Tags: tags, LaunchTemplateVersion: "2"}}}
	return &account{AWS: cloud, t: t, provider: New(), scope: scope}
}

func (a *account) tryObserve(j journal) ([]*asg, error) {
	return a.provider.observe(a.t.Context(), a.scope, func(string) journal { return j })
}

func (a *account) observe(j journal) *asg {
	groups, err := a.tryObserve(j)
	require.NoError(a.t, err)
	return groups[0]
}

// grow raises the desired capacity of g0, and waits until a read shows something.
func (a *account) grow(shows func(*asg) bool) {
	a.Edit("g0", func(g *clouds.Group) { g.Desired++ })
	require.Eventually(a.t, func() bool {
		groups, err := a.tryObserve(journal{})
		return err == nil && shows(groups[0])
	}, 20*time.Second, 10*time.Millisecond)
}

func TestAFurtherReadMakesNoCallForAGroupAtRest(t *testing.T) {
	a := newAccount(t, 20)
	for range 3 {
		a.observe(journal{})
	}
	for action, calls := range map[string]int{
		"DescribeLaunchTemplates": 3, "DescribeInstanceRefreshes": 20, "DescribePolicies": 20,
		"DescribeScalingActivities": 0, "DescribeLifecycleHooks": 0, "DescribeTargetHealth": 0,
	} {
		assert.Len(t, a.Calls(action), calls, action)
	}
}

func TestARefreshIsSeenOnceItTouchesAnInstanceAndItsEndAtOnce(t *testing.T) {
	a := newAccount(t, 1)
	require.Empty(t, a.observe(journal{}).refresh)
	a.Edit("g0", func(g *clouds.Group) { g.Refreshing = true })
	a.grow(func(g *asg) bool { return g.refresh != "" })
	a.Edit("g0", func(g *clouds.Group) { g.Refreshing = false })
	assert.Empty(t, a.observe(journal{}).refresh)
}

func TestARefreshIsFoundBehindAnEmptyPage(t *testing.T) {
	a := newAccount(t, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		const action = "DescribeInstanceRefreshes"
		if r.FormValue("Action") == action && r.FormValue("NextToken") == "" {
			fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult><NextToken>next</NextToken></%[1]sResult></%[1]sResponse>", action)
			return
		}
		a.ServeHTTP(w, r)
	}))
	defer server.Close()
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	a.Edit("g0", func(g *clouds.Group) { g.Refreshing = true })
	assert.Equal(t, "refresh-1", a.observe(journal{}).refresh)
}

func TestAFailedLaunchIsFoundBehindOneInProgress(t *testing.T) {
	a := newAccount(t, 1)
	a.grow(func(g *asg) bool { return len(g.Instances) == 2 })
	a.Break("no capacity")
	a.grow(func(g *asg) bool { return g.trouble == "no capacity" })
}

func TestAFailedLaunchIsStillReportedOnceTheAutoscalerHasGivenUp(t *testing.T) {
	a := newAccount(t, 1)
	a.Autoscale("g0", time.Hour)
	a.Break("no capacity")
	a.grow(func(g *asg) bool { return g.desired == 1 })
	surged := journal{Base: 1, Surge: 1}
	assert.Contains(t, a.observe(surged).whyShort(surged), "lowered from 2 to 1 after a launch failed: no capacity")
}

func TestAnInstanceThatTheAutoscalerGaveUpOnIsMissedThoughTheGroupIsNotShort(t *testing.T) {
	a := newAccount(t, 1)
	a.Autoscale("g0", time.Millisecond)
	a.grow(func(g *asg) bool { return g.desired == 0 })
	group := a.observe(journal{Size: 1}).toward("2", journal{Size: 1})
	assert.Zero(t, group.Missing)
	assert.Contains(t, group.Trouble, "lowered from 1 to 0, as the cluster autoscaler does")
}

func TestHooksAndPoliciesAreNamedAndThePermissionsForThatAreOptional(t *testing.T) {
	a := newAccount(t, 1)
	a.Edit("g0", func(g *clouds.Group) {
		g.LaunchHook, g.TerminationHook, g.ScalingPolicy = "warm", "logs", "cpu"
		g.Instances[0].State = "Pending:Wait"
	})
	g := a.observe(journal{})
	assert.Equal(t, hooks{launch: []string{"warm"}, termination: []string{"logs"}}, g.hooks)
	assert.Equal(t, policies{names: []string{"cpu"}}, g.policies)

	a.provider = New()
	a.Inject("DescribeLifecycleHooks", clouds.Deny)
	a.Inject("DescribePolicies", clouds.Deny)
	g = a.observe(journal{})
	assert.Zero(t, g.hooks)
	assert.True(t, g.policies.denied)
}

func TestAThrottledReadSaysSoAndStopsCalling(t *testing.T) {
	a := newAccount(t, 20)
	for range 20 {
		a.Inject("DescribeInstanceRefreshes", clouds.Throttle)
	}
	_, err := a.tryObserve(journal{})
	require.ErrorIs(t, err, errThrottled)
	assert.LessOrEqual(t, len(a.Calls("DescribeInstanceRefreshes")), callsAtOnce)
}
