package aws

import (
	"fmt"
	"strings"
	"testing"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

const web = "arn:aws:elasticloadbalancing:us-west-2:111122223333:targetgroup/web/1"

// A scene is a group with a Ready node for each instance. Each node has its instance's ID for a name.
type scene struct {
	*asg
	nodes    []*corev1.Node
	baseline *pool.Baseline
	local    map[string]localTraffic
	undo     bool
}

// sceneOf takes instances such as "old1 healthy" or "new1 unused Target.NotInUse". One with no state is not in the
// target group.
func sceneOf(instances ...string) *scene {
	listed := targetGroup{}
	s := &scene{asg: groupOf("3")}
	s.TargetGroupARNs, s.targetGroups, s.desired = []string{web}, map[string]targetGroup{web: listed}, len(instances)
	for _, spelled := range instances {
		words := append(strings.Fields(spelled), "", "")
		id := words[0]
		instance := groupOf("3", map[bool]string{true: "1", false: "3"}[strings.HasPrefix(id, "old")]).Instances[0]
		instance.InstanceId = &id
		s.Instances = append(s.Instances, instance)
		node := &corev1.Node{Spec: corev1.NodeSpec{ProviderID: "aws:///a/" + id}}
		node.Name, node.Status.Conditions = id, []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		s.nodes = append(s.nodes, node)
		if words[1] != "" {
			health := elbtypes.TargetHealth{State: elbtypes.TargetHealthStateEnum(words[1]), Reason: elbtypes.TargetHealthReasonEnum(words[2])}
			listed[id] = []elbtypes.TargetHealthDescription{{Target: &elbtypes.TargetDescription{Id: &id}, TargetHealth: &health}}
		}
	}
	return s
}

func (s *scene) read(t *testing.T) pool.Group {
	scope := scopeFor("3")
	scope.Nodes, scope.Request.Goal.Undo = pool.IndexNodes(s.nodes...), s.undo
	goal, err := s.aim(scope, s.baseline)
	require.NoError(t, err)
	goal.local = s.local
	return s.judge(scope, goal, journal{}, now)
}

// then records the scene's baseline, and returns a later scene.
func (s *scene) then(t *testing.T, instances ...string) *scene {
	group := s.read(t)
	later := sceneOf(instances...)
	later.baseline = &pool.Baseline{Earlier: group.Earlier}
	for _, member := range group.Members {
		if member.Outdated {
			later.baseline.Outdated = append(later.baseline.Outdated, member.ID)
		} else {
			later.baseline.Current = append(later.baseline.Current, member.ID)
		}
	}
	return later
}

func (s *scene) starting(t *testing.T) string {
	var ids []string
	for _, member := range s.read(t).Members {
		if member.Starting {
			ids = append(ids, member.ID)
		}
	}
	return strings.Join(ids, " ")
}

func TestANewInstanceMustBeAsHealthyAsItsPredecessorsWere(t *testing.T) {
	const all, some = "old1 healthy, old2 healthy", "old1 healthy, old2 unhealthy"
	for name, c := range map[string]struct{ before, now, starting string }{
		"it is healthy":                         {all, "old2 healthy, new1 healthy", ""},
		"it is being checked":                   {all, "old2 healthy, new1 initial", "new1"},
		"it fails the check":                    {all, "old2 healthy, new1 unhealthy", "new1"},
		"it was never registered":               {all, "old2 healthy, new1", "new1"},
		"its health is unknown":                 {all, "old2 healthy, new1 unavailable Elb.InternalError", "new1"},
		"the last old one is gone":              {all, "new1 healthy, new2 unhealthy", "new2"},
		"an old one has failed since":           {all, "old2 unhealthy, new1 unhealthy", "new1"},
		"no load balancer uses the group now":   {all, "new1 unused Target.NotInUse", ""},
		"checks have been turned off":           {all, "new1 unavailable Target.HealthCheckDisabled", ""},
		"no old one was healthy":                {"old1 unhealthy", "new1 unhealthy", ""},
		"the group was unused":                  {"old1 unused Target.NotInUse", "new1", ""},
		"only some old ones were healthy":       {some, "old1 healthy, new1 unhealthy", ""},
		"some were, and now none is":            {some, "new1 unhealthy, new2 unhealthy", "new1 new2"},
		"an old one was still being checked":    {"old1 healthy, old2 initial", "old1 healthy, new1 unhealthy", "new1"},
		"an aborted rollout left a failing one": {"old1 healthy, new0 unhealthy", "old1 healthy, new0 unhealthy, new1 unhealthy", "new0 new1"},
	} {
		later := sceneOf(strings.Split(c.before, ", ")...).then(t, strings.Split(c.now, ", ")...)
		assert.Equal(t, c.starting, later.starting(t), name)
	}
}

func TestTheWaitNamesTheTargetGroupAndTheReason(t *testing.T) {
	later := sceneOf("old1 healthy").then(t, "new1 unhealthy Target.Timeout")
	later.targetGroups[web]["new1"][0].TargetHealth.Description = new("Request timed out")
	assert.Equal(t, "it is unhealthy in the target group web (Target.Timeout: Request timed out)", later.read(t).Members[0].Trouble)
}

func TestAnOldNodeThatIsDownOrExcludedDoesNotLowerTheBar(t *testing.T) {
	before := sceneOf("old1 healthy", "old2 unhealthy", "old3")
	assert.Contains(t, fmt.Sprint(before.read(t).Warnings), "1 of its 3 old instances are healthy in the target group web")
	before.nodes[1].Status.Conditions = nil
	before.nodes[2].Labels = map[string]string{corev1.LabelNodeExcludeBalancers: ""}
	assert.Empty(t, before.read(t).Warnings)
	assert.Equal(t, "new1", before.then(t, "old1 healthy", "new1 unhealthy").starting(t))
}

func TestADeletedTargetGroupDemandsNothing(t *testing.T) {
	later := sceneOf("old1 healthy").then(t, "new1")
	later.targetGroups = nil
	assert.Empty(t, later.starting(t))
}

func TestABaselineOfAnEarlierReleaseGoesByTheOldInstancesThatAreLeft(t *testing.T) {
	released := &pool.Baseline{Outdated: []string{"old1", "old2"}, Earlier: rollout.Opaque(`{"spelled":"1","launched":{"template":"lt","version":1}}`)}
	for old, starting := range map[string]string{"old2 healthy": "new1", "old2 unhealthy": "", "new2 healthy": ""} {
		s := sceneOf(old, "new1 unhealthy")
		s.baseline = released
		assert.Equal(t, starting, s.starting(t), old)
	}
}

func TestARollbackDemandsHealthOnlyOfTheInstancesThatHaveComeAndAreNotWithdrawn(t *testing.T) {
	later := sceneOf("old1 healthy", "new0 unhealthy").then(t, "new0 unhealthy", "new1 draining", "old2 initial")
	later.undo, later.traffic = true, map[string]pool.Traffic{"new1": pool.Draining}
	assert.Equal(t, "old2", later.starting(t))
}

func TestUnderALocalTrafficPolicyOnlyANodeWithAPodMustBeHealthy(t *testing.T) {
	later := sceneOf("old1 healthy", "old2 healthy").then(t, "old2 healthy", "new1 unhealthy", "new2 unhealthy")
	later.local = map[string]localTraffic{web: {service: "shop/web", nodes: map[string]bool{"old2": true, "new2": true}}}
	assert.Equal(t, "new2", later.starting(t))
}

func TestATargetGroupIsALocalServicesByThePortThatItChecks(t *testing.T) {
	ports := func(port int32) []corev1.ServicePort { return []corev1.ServicePort{{NodePort: port}, {}} }
	local := &corev1.Service{Spec: corev1.ServiceSpec{ExternalTrafficPolicy: "Local", Ports: ports(30001), HealthCheckNodePort: 30002}}
	services := []*corev1.Service{{Spec: corev1.ServiceSpec{ExternalTrafficPolicy: "Cluster", Ports: ports(30003)}}, local}
	for _, c := range []struct {
		port    int32
		checked string
		want    *corev1.Service
	}{{30001, "traffic-port", local}, {80, "30002", local}, {30003, "30003", nil}, {30001, "10256", nil}, {0, "", nil}} {
		listed := targetGroup{"i": {{Target: &elbtypes.TargetDescription{Port: &c.port}, HealthCheckPort: &c.checked}}}
		assert.Equal(t, c.want, listed.localService(services), "%d %s", c.port, c.checked)
	}
}
