//go:build record

package releases_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/frozen"
	"stagger.dev/stagger/testsuite/gateway"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/releases"
	"stagger.dev/stagger/testsuite/sandbox"
)

var set = flag.String("set", "", "the release, which names the folder under testdata")

func TestRecord(t *testing.T) {
	require.NotEqual(t, frozen.Unreleased, *set, "name the release with SET")
	dir, err := digests.Create("testdata", *set)
	require.NoError(t, err)
	host, _ := os.Hostname()
	require.Equal(t, "recorder", host, "the host's name would be recorded: use `make fixtures`")

	site := newSite(t, sandbox.New(t, sandbox.Options{}))
	site.stateDir = "/srv/stagger"
	site.startOperator(t)
	server := site.serve(t)
	record := func(t *testing.T, name string, play func(scene)) {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{scenarioLabel: name}}}
		require.NoError(t, site.cluster.Create(t.Context(), "", namespace))
		play(site.scene(t, name))
	}
	require.True(t, t.Run("at rest", func(t *testing.T) {
		for name, play := range map[string]func(scene){
			"paused": pauseMidTier, "at-approval": stopAtApproval, "at-check": stopAtCheck, "halted": halt, "manifests": applyManifests,
			"canary-standing": standCanary, "canary-promoted": completeCanary, "vitess-plain": rollVitess, "vitess-operator": rollVitess,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				record(t, name, play)
			})
		}
	}))
	// These two come last and in this order: a node is drained only while no pod is in flight, and one stays so.
	record(t, "nodes", rebootFirstNode)
	record(t, "killed", holdFirstPod)
	server.Kill()

	snapshot, err := site.cluster.Snapshot(t.Context(), resources()...)
	require.NoError(t, err)
	recorded, err := releases.Collect(site.stateDir, snapshot)
	require.NoError(t, err)
	home, _ := os.UserHomeDir()
	checkout, _ := programs.Checkout()
	for name, content := range recorded {
		for _, private := range []string{os.TempDir() + "/", home + "/", checkout, site.cluster.Token(), "-----BEGIN"} {
			if at := bytes.Index(content, []byte(private)); at >= 0 {
				t.Fatalf("%s contains %q: %q", name, private, content[max(0, at-100):min(at+200, len(content))])
			}
		}
	}
	require.NoError(t, recorded.Write(dir))
}

func resources() []schema.GroupVersionResource {
	all := []schema.GroupVersionResource{coordinationv1.SchemeGroupVersion.WithResource("leases"), gateway.Routes()}
	for _, name := range strings.Fields("namespaces nodes pods services configmaps persistentvolumes persistentvolumeclaims") {
		all = append(all, corev1.SchemeGroupVersion.WithResource(name))
	}
	for _, name := range strings.Fields("statefulsets deployments replicasets controllerrevisions") {
		all = append(all, appsv1.SchemeGroupVersion.WithResource(name))
	}
	for _, crd := range vitessCRDs() {
		all = append(all, crd.Resource())
	}
	return all
}

func (s scene) start(plan string, objects ...runtime.Object) {
	require.NoError(s.t, s.Cluster.Deploy(s.t.Context(), s.Namespace, objects...))
	s.Run("run", "--detach", s.Plan(plan))
}

func db() *appsv1.StatefulSet {
	return sandbox.StatefulSet("db", 3, sandbox.OnDelete(), sandbox.AcrossZones("a", "b", "c"))
}

// holdFirstPod leaves the rollout with one move in flight.
func holdFirstPod(s scene) {
	s.Cluster.Script(s.Namespace, "app:2", sandbox.Script{HoldStart: true})
	s.start(dbPlan("app:2", ""), db())
	_, err := s.Cluster.WaitPods(s.t.Context(), s.Namespace, "app=db", 1, sandbox.Runs("app:2"), func(pod *corev1.Pod) bool { return pod.Status.PodIP != "" })
	require.NoError(s.t, err)
	s.await(func(status rollout.Status) bool { return len(status.Clusters[0].Tiers[0].InFlight) == 1 })
}

func pauseMidTier(s scene) {
	holdFirstPod(s)
	s.Run("pause", s.Name, "--by", "ana", "--reason", "upgrading the workers")
	s.reach(rollout.Paused)
	s.Cluster.ReleaseAll(s.Namespace)
	s.await(func(status rollout.Status) bool { return status.Clusters[0].Tiers[0].Replaced == 1 })
}

func stopAtApproval(s scene) {
	s.start(dbPlan("app:2", "afterFirstWave: [{approval: go}]"), db())
	s.awaitApproval()
}

func stopAtCheck(s scene) {
	s.start(dbPlan("app:2", "afterFirstWave: [{check: {webhook: smoke, interval: 1s, timeout: 24h}}]"), db())
	s.await(func(status rollout.Status) bool { return strings.Contains(status.Reason, "webhook smoke to pass") })
}

func halt(s scene) {
	s.start(dbPlan("app:crash", ""), db())
	s.reach(rollout.Halted)
}

const manifestsTier = `
  - name: api
    workloads:
      namespace: $NAMESPACE
      manifests:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: {mode: new}}
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: added}, data: {feature: "on"}}
        - apiVersion: apps/v1
          kind: Deployment
          metadata: {name: api}
          spec:
            selector: {matchLabels: {name: api}}
            template:
              metadata: {labels: {app: api, name: api}}
              spec: {containers: [{name: app, image: "app:2"}]}
`

func applyManifests(s scene) {
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "config"}, Data: map[string]string{"mode": "old"}}
	s.start(dbPlan("app:2", manifestsTier), db(), sandbox.Deployment("api", 2), config)
	s.reach(rollout.Completed)
}

const canaryPlan = `
steps:
  - {name: half, extendTo: [sandbox], capacity: {incumbent: 100, contender: 50}, traffic: {incumbent: 50, contender: 50}}
  - {name: all, before: [{approval: all}]}
tiers:
  - name: web
    workloads: {namespace: $NAMESPACE, names: [deployment/web], images: {app: "app:2"}, strategy: Canary, httpRoute: web}
`

func standCanary(s scene) {
	s.start(canaryPlan, sandbox.Deployment("web", 2), gateway.Service("web"), gateway.Route("web", "web"))
	s.awaitApproval()
}

func completeCanary(s scene) {
	standCanary(s)
	s.control("approve")
	s.reach(rollout.Completed)
}

func rollVitess(s scene) {
	layout := layouts[s.Name]
	require.NoError(s.t, s.Cluster.Create(s.t.Context(), s.Namespace, layout.Objects()...))
	require.NoError(s.t, layout.WaitPods(s.t.Context(), s.Cluster, s.Namespace))
	s.vitess[s.Name].Elect()
	change := `tablets: {selector: component=vttablet, images: {vttablet: %[1]q}}, gates: {selector: component=vtgate, images: {vtgate: %[1]q}},` +
		` control: {selector: component=vtctld, images: {vtctld: %[1]q}}`
	if layout.Operator {
		change = `vitessCluster: shop, images: {vttablet: %[1]q, vtgate: %[1]q, vtctld: %[1]q, vtorc: %[1]q}`
	}
	s.start("tiers: [{name: db, vitess: {namespace: $NAMESPACE, " + fmt.Sprintf(change, nextVitess) + "}}]")
	s.reach(rollout.Completed)
}

// rebootFirstNode has nodes of its own, whose taint keeps the pods of other scenarios off them.
func rebootFirstNode(s scene) {
	for _, zone := range []string{"a", "b"} {
		require.NoError(s.t, s.Cluster.AddNode(s.t.Context(), sandbox.Node{
			Name: "metal-" + zone, Zone: zone, Labels: map[string]string{scenarioLabel: s.Name},
			Taints: []corev1.Taint{{Key: scenarioLabel, Effect: corev1.TaintEffectNoSchedule}},
		}))
	}
	tolerant := sandbox.Template(func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Tolerations = []corev1.Toleration{{Key: scenarioLabel, Operator: corev1.TolerationOpExists}}
	})
	s.start(`
tiers:
  - name: nodes
    nodePools: {pools: [{name: metal, inPlace: {selector: "`+scenarioLabel+`=nodes", action: reboot}}]}
    afterFirstWave: [{approval: rest}]
`, sandbox.Deployment("app", 2, sandbox.OnNodes(scenarioLabel, s.Name), tolerant))
	s.awaitApproval()
}
