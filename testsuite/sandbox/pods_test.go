package sandbox_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"

	"stagger.dev/stagger/testsuite/sandbox"
)

var shared = sandbox.Shared{Options: sandbox.Options{Audit: true}}

func TestMain(m *testing.M) {
	defer shared.Stop()
	m.Run()
}

type scene struct {
	*sandbox.Cluster
	t  *testing.T
	ns string
}

func newScene(t *testing.T) scene {
	t.Parallel()
	c := shared.Cluster(t)
	return scene{c, t, c.Namespace(t)}
}

func (s scene) pod(selector string, conditions ...func(*corev1.Pod) bool) corev1.Pod {
	s.t.Helper()
	pods, err := s.WaitPods(s.t.Context(), s.ns, selector, 1, conditions...)
	require.NoError(s.t, err)
	return pods[0]
}

func (s scene) delete(name string) {
	s.t.Helper()
	require.NoError(s.t, s.Client.CoreV1().Pods(s.ns).Delete(s.t.Context(), name, metav1.DeleteOptions{}))
}

func (s scene) log(name string, options corev1.PodLogOptions) string {
	s.t.Helper()
	text, err := s.Client.CoreV1().Pods(s.ns).GetLogs(name, &options).DoRaw(s.t.Context())
	require.NoError(s.t, err)
	return string(text)
}

func waitingFor(reason string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		statuses := pod.Status.ContainerStatuses
		return len(statuses) > 0 && statuses[0].State.Waiting != nil && statuses[0].State.Waiting.Reason == reason
	}
}

func notReady(pod *corev1.Pod) bool { return !sandbox.IsReady(pod) }

func TestAReplacedPodReturnsToItsZoneAtTheNewRevision(t *testing.T) {
	s := newScene(t)
	require.NoError(t, s.Deploy(t.Context(), s.ns, sandbox.StatefulSet("db", 4, sandbox.OnDelete(), sandbox.AcrossZones("a", "b", "c"))))
	pods, err := s.Pods(t.Context(), s.ns, "")
	require.NoError(t, err)
	var nodes []string
	for _, pod := range pods {
		nodes = append(nodes, pod.Spec.NodeName)
	}
	require.Equal(t, []string{"node-a-0", "node-b-0", "node-c-0", "node-a-0"}, nodes)

	require.NoError(t, s.SetImage(t.Context(), s.ns, "statefulset/db", "app:2"))
	require.NoError(t, s.WaitReady(t.Context(), s.ns))
	s.delete("db-1")
	replacement := s.pod("", sandbox.Runs("app:2"), sandbox.IsReady)
	require.Equal(t, "node-b-0", replacement.Spec.NodeName)
	require.NotEqual(t, pods[1].Status.PodIP, replacement.Status.PodIP)
}

func TestBrokenImagesLookAsTheyDoOnARealKubelet(t *testing.T) {
	s := newScene(t)
	s.Script(s.ns, "app:2", sandbox.Script{Outcome: sandbox.CrashLoop, ExitCode: 7, Log: "one\ntwo\n"})
	for name, image := range map[string]string{"crash": "app:2", "oom": "app:oom", "pull": "app:missing", "config": "app:bad-config"} {
		require.NoError(t, s.Create(t.Context(), s.ns, sandbox.Pod(name, sandbox.Image(image))))
	}
	lastExit := func(name string) *corev1.ContainerStateTerminated {
		return s.pod("name="+name, waitingFor("CrashLoopBackOff"), notReady).Status.ContainerStatuses[0].LastTerminationState.Terminated
	}
	require.EqualValues(t, 7, lastExit("crash").ExitCode)
	require.Equal(t, "OOMKilled", lastExit("oom").Reason)
	require.Contains(t, s.pod("name=pull", waitingFor("ImagePullBackOff")).Status.ContainerStatuses[0].State.Waiting.Message, "not found")
	require.Equal(t, corev1.PodPending, s.pod("name=config", waitingFor("CreateContainerConfigError")).Status.Phase)
	require.Equal(t, "two\n", s.log("crash", corev1.PodLogOptions{Previous: true, TailLines: new(int64(1))}))
	require.NoError(t, sandbox.Until(t.Context(), func(ctx context.Context) error {
		events, err := s.Client.CoreV1().Events(s.ns).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=crash,reason=BackOff"})
		if err == nil && len(events.Items) != 1 {
			return fmt.Errorf("%d BackOff events", len(events.Items))
		}
		return err
	}))
}

func TestAHeldPodMovesOnlyWhenReleased(t *testing.T) {
	s := newScene(t)
	s.Script(s.ns, "", sandbox.Script{HoldStart: true, HoldStop: true})
	require.NoError(t, s.Create(t.Context(), s.ns, sandbox.Pod("held")))
	s.pod("", waitingFor("ContainerCreating"))
	require.NoError(t, s.Release(t.Context(), s.ns, "held"))
	s.pod("", sandbox.IsReady)

	s.delete("held")
	require.NoError(t, s.Create(t.Context(), s.ns, sandbox.Pod("later")))
	s.pod("name=later", waitingFor("ContainerCreating"))
	held := s.pod("name=held", sandbox.IsTerminating)
	held.DeletionTimestamp = nil
	require.True(t, sandbox.IsReady(&held))

	s.ReleaseAll(s.ns)
	require.NoError(t, s.WaitReady(t.Context(), s.ns))
	require.Equal(t, "later", s.pod("").Name)
}

func TestARunningPodCanBeBrokenAndMended(t *testing.T) {
	s := newScene(t)
	require.NoError(t, s.Deploy(t.Context(), s.ns, sandbox.Pod("p")))
	require.NoError(t, s.SetOutcome(t.Context(), s.ns, "p", sandbox.CrashLoop))
	s.pod("", waitingFor("CrashLoopBackOff"), notReady)
	require.NoError(t, s.SetOutcome(t.Context(), s.ns, "p", sandbox.Ready))
	s.pod("", sandbox.IsReady)
}

func TestADisruptionBudgetRefusesTheSecondEviction(t *testing.T) {
	s := newScene(t)
	require.NoError(t, s.Deploy(t.Context(), s.ns, sandbox.StatefulSet("db", 2), sandbox.DisruptionBudget("db", "db", 1)))
	s.Script(s.ns, "", sandbox.Script{HoldStop: true})
	evict := func(name string) error {
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: name}}
		return s.Client.CoreV1().RESTClient().Post().Namespace(s.ns).Resource("pods").Name(name).SubResource("eviction").
			MaxRetries(0).Body(eviction).Do(t.Context()).Error()
	}
	require.NoError(t, evict("db-0"))
	require.True(t, apierrors.IsTooManyRequests(evict("db-1")))
}

func TestJobsSucceedOrFailByTheirImage(t *testing.T) {
	s := newScene(t)
	for name, want := range map[string]batchv1.JobConditionType{"1": batchv1.JobComplete, "fail": batchv1.JobFailed} {
		spec := sandbox.Pod(name, sandbox.Image("app:"+name)).Spec
		spec.RestartPolicy = corev1.RestartPolicyNever
		require.NoError(t, s.Create(t.Context(), s.ns, &batchv1.Job{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       batchv1.JobSpec{BackoffLimit: new(int32), Template: corev1.PodTemplateSpec{Spec: spec}},
		}))
		require.NoError(t, sandbox.Until(t.Context(), func(ctx context.Context) error {
			job, err := s.Client.BatchV1().Jobs(s.ns).Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if conditions := job.Status.Conditions; len(conditions) == 0 || conditions[len(conditions)-1].Type != want {
				return fmt.Errorf("job %s has %v", name, conditions)
			}
			return nil
		}))
	}
}

func TestPortForwardReachesThePodsOwnServer(t *testing.T) {
	s := newScene(t)
	s.Script(s.ns, "", sandbox.Script{Runtime: sandbox.ServeHTTP(18080, func(c *sandbox.Container) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, c.Pod.Name) })
	})})
	require.NoError(t, s.Deploy(t.Context(), s.ns, sandbox.StatefulSet("web", 2)))
	url := s.Client.CoreV1().RESTClient().Post().Namespace(s.ns).Resource("pods").Name("web-1").SubResource("portforward").URL()
	transport, upgrader, err := spdy.RoundTripperFor(s.Config)
	require.NoError(t, err)
	overWebsocket, err := portforward.NewSPDYOverWebsocketDialer(url, s.Config)
	require.NoError(t, err)
	overSPDY := spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)

	for _, websocket := range []bool{false, true} {
		dialer, ready := overSPDY, make(chan struct{})
		if websocket {
			dialer = overWebsocket
		}
		forwarder, err := portforward.NewOnAddresses(dialer, []string{"127.0.0.1"}, []string{":18080"}, t.Context().Done(), ready, nil, nil)
		require.NoError(t, err)
		failed := make(chan error, 1)
		go func() { failed <- forwarder.ForwardPorts() }()
		select {
		case <-ready:
		case err := <-failed:
			t.Fatal(err)
		}
		ports, err := forwarder.GetPorts()
		require.NoError(t, err)
		response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d", ports[0].Local))
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, "web-1", string(body))
	}
}

func TestALocalProcessThatExitsCrashLoopsWithItsOwnCodeAndOutput(t *testing.T) {
	s := newScene(t)
	s.Script(s.ns, "", sandbox.Script{Runtime: func(ctx context.Context, c *sandbox.Container) error {
		return c.RunCommand(ctx, exec.Command("sh", "-c", "echo no disk; exit 3"), func(context.Context) error { return io.EOF })
	}})
	require.NoError(t, s.Create(t.Context(), s.ns, sandbox.Pod("p")))
	pod := s.pod("", waitingFor("CrashLoopBackOff"))
	require.EqualValues(t, 3, pod.Status.ContainerStatuses[0].LastTerminationState.Terminated.ExitCode)
	require.Contains(t, s.log("p", corev1.PodLogOptions{}), "no disk")
	s.delete("p")
	_, err := s.WaitPods(t.Context(), s.ns, "", 0)
	require.NoError(t, err)
}
