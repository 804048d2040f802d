package room

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/yaml"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

const zone = corev1.LabelTopologyZone

var (
	oldNode = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "old", Labels: labels.Set{zone: "a", corev1.LabelHostname: "old"}}}
	newPool = labels.SelectorFromSet(labels.Set{"pool": "new"})
)

func parse[T any](t *testing.T, text string) *T {
	var value T
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &value))
	return &value
}

func TestAPlaceholderAsksForWhatItsPodNeedsAndIsNoneOfItsKind(t *testing.T) {
	tenant := parse[corev1.Pod](t, `
metadata: {uid: "1", namespace: shop, labels: {app: db}}
spec:
  nodeSelector: {disk: ssd}
  tolerations: [{key: db, operator: Exists}]
  initContainers: [{name: restore, resources: {requests: {memory: 3Gi}}}]
  containers:
    - {name: db, resources: {requests: {cpu: "1", memory: 1Gi, example.com/gpu: "1"}}}
    - {name: exporter, resources: {requests: {cpu: 500m}}}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: arch, operator: In, values: [arm]}]}, {matchExpressions: [{key: big, operator: Exists}]}]
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}
        - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: db}}}`)
	before := tenant.DeepCopy()

	pod := (&Room{}).placeholderFor(tenant, Demand{Node: oldNode, Destination: pool.Destination{Selector: newPool}}, false)

	resources := pod.Spec.Containers[0].Resources
	assert.Equal(t, []string{"1500m", "3Gi"}, []string{resources.Requests.Cpu().String(), resources.Requests.Memory().String()})
	assert.Len(t, resources.Limits, 1, "only the GPU")
	assert.Equal(t, tenant.Spec.Tolerations, pod.Spec.Tolerations)
	assert.NotContains(t, pod.Labels, "app")
	terms := pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	require.Len(t, terms, 2, "its own, and one against its kind of placeholder")
	assert.Equal(t, []string{"shop"}, terms[0].Namespaces)
	assert.Equal(t, before, tenant)

	fitting := labels.Set{"disk": "ssd", "big": "", "pool": "new", zone: "a"}
	fits := func(changed labels.Set) bool {
		matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels.Merge(fitting, changed)}})
		return matches
	}
	assert.True(t, fits(nil))
	for _, changed := range []labels.Set{{"disk": "hdd"}, {"pool": "old"}, {zone: "b"}, {pool.OutdatedKey: "us"}} {
		assert.False(t, fits(changed), changed)
	}
}

func TestAPlaceholderIsHeldToItsZoneOnlyWhereItsPodMayBe(t *testing.T) {
	const spread = `topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: `
	free := tenants("1")[0]
	for name, c := range map[string]struct {
		tenant                     *corev1.Pod
		anchored, unserved, isHeld bool
	}{
		"a pod that can go anywhere":         {tenant: free},
		"one with a zonal volume":            {tenant: free, anchored: true, isHeld: true},
		"even if the zone is not served":     {tenant: free, anchored: true, unserved: true, isHeld: true},
		"one that must be spread":            {tenant: parse[corev1.Pod](t, `{metadata: {uid: "1"}, spec: {`+spread+`DoNotSchedule}]}}`), isHeld: true},
		"also out of a zone that is gone":    {tenant: parse[corev1.Pod](t, `{metadata: {uid: "1"}, spec: {`+spread+`DoNotSchedule}]}}`), unserved: true, isHeld: true},
		"one that would like to be":          {tenant: parse[corev1.Pod](t, `{metadata: {uid: "1"}, spec: {`+spread+`ScheduleAnyway}]}}`)},
		"the witness":                        {tenant: anyPodOf(Demand{Node: oldNode}), isHeld: true},
		"the witness of a zone that is gone": {tenant: anyPodOf(Demand{Node: oldNode}), unserved: true},
	} {
		demand := Demand{Node: oldNode, Destination: pool.Destination{Selector: newPool}}
		if c.unserved {
			demand.Destination.Unserved = []string{"a"}
		}
		elsewhere := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels.Set{"pool": "new", zone: "b"}}}
		fits, _ := nodeaffinity.GetRequiredNodeAffinity((&Room{}).placeholderFor(c.tenant, demand, c.anchored)).Match(elsewhere)
		assert.Equal(t, c.isHeld, !fits, name)
	}
}

func tenants(uids ...types.UID) (pods []*corev1.Pod) {
	for _, uid := range uids {
		pods = append(pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: uid}})
	}
	return pods
}

func held(tenant types.UID, host string, status corev1.PodStatus) Placeholder {
	pod := (&Room{}).placeholderFor(tenants(tenant)[0], Demand{Node: oldNode, Destination: pool.Destination{Selector: newPool}}, false)
	pod.Spec.NodeName, pod.Status = host, status
	return Placeholder{pod}
}

func TestADemandIsMetOnceEachPodsPlaceholderHasBeenTakenByAWorkingNode(t *testing.T) {
	hosts := func(node string) Host {
		return map[string]Host{"outdated": {Closed: true}, "flawed": {NotYet: "flawed lacks its agent"}}[node]
	}
	running := corev1.PodStatus{Phase: corev1.PodRunning}
	waiting := func(reason string) corev1.PodStatus {
		return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}}}
	}
	of := func(all ...Placeholder) []Placeholder { return all }
	for name, c := range map[string]struct {
		tenants      []*corev1.Pod
		placeholders []Placeholder
		due          bool
		why          string
	}{
		"each runs":                       {tenants("1", "2"), of(held("1", "new", running), held("2", "new", running)), false, ""},
		"one is missing":                  {tenants("1", "2"), of(held("1", "new", running)), true, ""},
		"one is pending":                  {tenants("1"), of(held("1", "", corev1.PodStatus{})), false, "no up-to-date node has room"},
		"one gets no network":             {tenants("1"), of(held("1", "new", waiting("ContainerCreating"))), false, "new has not started a pod"},
		"one lacks only its image":        {tenants("1"), of(held("1", "new", waiting("ImagePullBackOff"))), false, ""},
		"its node doesn't work":           {tenants("1", "2"), of(held("1", "flawed", running), held("2", "", corev1.PodStatus{})), false, "flawed lacks its agent"},
		"its node is to go":               {tenants("1"), of(held("1", "outdated", running)), true, ""},
		"it has ended":                    {tenants("1"), of(held("1", "new", corev1.PodStatus{Phase: corev1.PodFailed})), true, ""},
		"its pod has gone":                {tenants("1"), of(held("1", "new", running), held("2", "new", running)), true, ""},
		"a witness that has served stays": {tenants("1"), of(held("1", "new", running), held(witness, "flawed", running)), false, ""},
		"a witness is missing":            {nil, nil, true, ""},
		"it has been given":               {nil, of(held(witness, "new", running)), false, ""},
	} {
		status := (&Room{Placeholders: c.placeholders}).Judge(Demand{Node: oldNode, Destination: pool.Destination{Selector: newPool}, Tenants: c.tenants, Witness: c.tenants == nil}, hosts)
		assert.Equal(t, c.due, status.Due(), name)
		assert.Equal(t, c.why, status.Why, name)
	}
	assert.True(t, (&Room{}).Judge(Demand{Node: oldNode}, hosts).Met(), "a drained node needs nothing")
}

func TestPodsThatComeAndGoAfterAReservationDoNotKeepTheNodeFromItsCordon(t *testing.T) {
	running := corev1.PodStatus{Phase: corev1.PodRunning}
	works := func(string) Host { return Host{} }
	demand := Demand{Node: oldNode, Destination: pool.Destination{Selector: newPool}, Tenants: tenants("1", "late"), Witness: true}
	r := &Room{Placeholders: []Placeholder{held("1", "new", running), held("ended", "new", running)}}
	assert.False(t, r.Judge(demand, works).Reserved(), "the reservation was cut short")

	r.Placeholders = append(r.Placeholders, held(witness, "new", running))
	assert.True(t, r.Judge(demand, works).Reserved())
	assert.False(t, r.Judge(demand, works).Met())

	demand.Destination.Unserved = []string{"a"}
	assert.False(t, r.Judge(demand, works).Reserved(), "they were made for a zone that has been dropped since")
}

func TestAPlaceholderPutsUpWithThePoolsTaintsAndNeverWithACordon(t *testing.T) {
	demand := Demand{Node: oldNode, Taints: []string{"dedicated"}}
	usual := []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}
	assert.Equal(t, usual, anyPodOf(demand).Spec.Tolerations)
	anything := parse[corev1.Pod](t, `spec: {tolerations: [{operator: Exists}, {key: node.kubernetes.io/unschedulable, operator: Exists}]}`)
	assert.Equal(t, usual, tolerationsFor(anything, demand))
}

func TestThePreflightRefusesAPodThatCouldNeverMove(t *testing.T) {
	boundTo := func(key, value string) []*corev1.PersistentVolume {
		return []*corev1.PersistentVolume{parse[corev1.PersistentVolume](t, `{metadata: {name: data}, spec: {nodeAffinity: {required:
			{nodeSelectorTerms: [{matchExpressions: [{key: `+key+`, operator: In, values: [`+value+`]}]}]}}}}`)}
	}
	served := pool.Destination{Selector: newPool, OldNodesStay: true}
	unserved := pool.Destination{Selector: newPool, Unserved: []string{"a"}}
	for name, c := range map[string]struct {
		destination      pool.Destination
		selector         labels.Set
		volumes          []*corev1.PersistentVolume
		problem, warning string
	}{
		"a zonal volume in a zone that is served": {served, labels.Set{"disk": "ssd"}, boundTo(zone, "a"), "", ""},
		"one in a zone that is not":               {unserved, nil, boundTo(zone, "a"), "is bound to zone a, which the new nodes don't serve", ""},
		"no volume in such a zone":                {unserved, nil, nil, "", "its pods go to other zones"},
		"a local volume on a node that stays":     {served, nil, boundTo(corev1.LabelHostname, "old"), "only node old can reach", ""},
		"one on a node that goes is the drain's":  {pool.Destination{Selector: newPool}, nil, boundTo(corev1.LabelHostname, "old"), "", ""},
		"a pod that selects the old pool":         {served, labels.Set{"pool": "old"}, nil, "selects nodes with pool=old", ""},
	} {
		var preview rollout.Preview
		tenant := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: c.selector}}
		inspectTenant("pool p", Demand{Node: oldNode, Destination: c.destination}, tenant, c.volumes, &preview)
		requireSays(t, name, c.problem, preview.Problems)
		requireSays(t, name, c.warning, preview.Warnings)
	}
}

func requireSays(t *testing.T, name, want string, lines []string) {
	if want == "" {
		require.Empty(t, lines, name)
		return
	}
	require.Len(t, lines, 1, name)
	require.Contains(t, lines[0], want, name)
}
