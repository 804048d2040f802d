package fleet_test

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const metricsVersion = "metrics.k8s.io/v1beta1"

// serveMetrics gives a cluster a metrics API on loopback, by which every pod uses the same memory.
func serveMetrics(t *testing.T, cluster *sandbox.Cluster, memory string) {
	t.Helper()
	type object = map[string]any
	answer := func(w http.ResponseWriter, body object) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(body)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/apis/"+metricsVersion, func(w http.ResponseWriter, _ *http.Request) {
		answer(w, object{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": metricsVersion, "resources": []object{
			{"name": "pods", "kind": "PodMetrics", "namespaced": true, "verbs": []string{"list"}},
		}})
	})
	mux.HandleFunc("/apis/"+metricsVersion+"/namespaces/{namespace}/pods", func(w http.ResponseWriter, r *http.Request) {
		pods, err := cluster.Client.CoreV1().Pods(r.PathValue("namespace")).List(r.Context(), metav1.ListOptions{LabelSelector: r.FormValue("labelSelector")})
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		var items []object
		for i := range pods.Items {
			items = append(items, object{
				"metadata": object{"name": pods.Items[i].Name}, "timestamp": time.Now().Format(time.RFC3339), "window": "15s",
				"containers": []object{{"name": "app", "usage": object{"memory": memory}}},
			})
		}
		answer(w, object{"kind": "PodMetricsList", "apiVersion": metricsVersion, "items": items})
	})
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)

	address := server.Listener.Addr().(*net.TCPAddr)
	require.NoError(t, cluster.Create(t.Context(), metav1.NamespaceSystem, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "metrics"},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: address.IP.String()},
	}))
	require.NoError(t, cluster.Create(t.Context(), "", &unstructured.Unstructured{Object: object{
		"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": object{"name": "v1beta1.metrics.k8s.io"},
		"spec": object{
			"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": int64(100), "versionPriority": int64(100),
			"insecureSkipTLSVerify": true, "service": object{"namespace": metav1.NamespaceSystem, "name": "metrics", "port": int64(address.Port)},
		},
	}}))
}

// The autoscaler wants 0.8 replicas for each pod that it sees: 4 beside one contender, and 8 beside two.
func TestTheRealAutoscalerAndTheContenderDoNotInflateEachOther(t *testing.T) {
	t.Parallel()
	cluster := sandbox.New(t, sandbox.Options{Controllers: []string{"horizontalpodautoscaling"}})
	f := &fleet{Stagger: suite.On(t, cluster), t: t}
	f.Use(suite.Temporal(t))
	serveMetrics(t, cluster, "80Mi")
	m := &member{Cluster: cluster, t: t, namespace: f.Namespace}
	require.NoError(t, cluster.Deploy(t.Context(), f.Namespace, sandbox.Deployment("web", 4), &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"},
			MinReplicas:    new(int32(4)), MaxReplicas: 30,
			Metrics: []autoscalingv2.MetricSpec{{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricSource{
				Name:   corev1.ResourceMemory,
				Target: autoscalingv2.MetricTarget{Type: autoscalingv2.AverageValueMetricType, AverageValue: new(resource.MustParse("100Mi"))},
			}}},
		},
	}))
	m.ref = referee.Watch(t, cluster, f.Namespace)
	f.launch(`
steps:
  - {name: some, extendTo: [sandbox], capacity: {incumbent: 100, contender: 30}}
  - {name: half, before: [{approval: half}], capacity: {incumbent: 100, contender: 50}}
  - {name: all, before: [{approval: all}]}
tiers:
  - name: web
    workloads: {namespace: $NAMESPACE, names: [deployment/web], images: {app: "app:2"}, strategy: Canary}
`)
	f.awaits("half")
	_, err := cluster.WaitPods(t.Context(), f.Namespace, "name=web", 8, sandbox.Runs("app:1"), sandbox.IsReady)
	require.NoError(t, err)
	f.Run("approve", f.Name)
	f.awaits("all")
	require.Equal(t, "8×app:1 2×app:2", m.runs("name=web"))

	f.Run("approve", f.Name)
	require.Contains(t, f.ends(rollout.Completed).Warnings[0], "more pods don't lower")
	for event := range m.ref.Seen(t).Replay() {
		if contender, ok := event.Object.(*appsv1.Deployment); ok && contender.Name == "web-contender" {
			require.LessOrEqual(t, int(*contender.Spec.Replicas), 2)
		}
	}
}
