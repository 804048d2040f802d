//go:build record

package histories_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/taskqueue/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/histories"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/sandbox"
)

// A scene is one scenario being recorded.
type scene struct {
	*harness.Stagger
	t *testing.T
}

func db() *appsv1.StatefulSet {
	return sandbox.StatefulSet("db", 3, sandbox.OnDelete(), sandbox.AcrossZones("a", "b"))
}

func namespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

// plan rolls db. more continues its tier.
func (s scene) plan(image, more string) string {
	return s.Plan("tiers:\n  - name: db\n    workloads: {namespace: $NAMESPACE, names: [statefulset/db], images: {app: '" + image + "'}}\n    " + more)
}

func (s scene) start(image, more string) {
	s.Worker()
	s.Run("run", "--detach", s.plan(image, more))
}

// control sends an update. Its sender would otherwise be the user and host that record it.
func (s scene) control(verb string, args ...string) {
	s.Run(append([]string{verb, s.Name, "--by", "oncall"}, args...)...)
}

func (s scene) signal(verb rollout.Verb) {
	require.NoError(s.t, s.Temporal.Client.SignalWorkflow(s.t.Context(), s.Name, "", string(verb), nil))
}

func (s scene) awaitApproval(name string) {
	s.WaitStatus(s.Name, func(status rollout.Status) bool {
		return slices.ContainsFunc(status.Holds, func(hold rollout.HoldStatus) bool { return hold.Approval == name })
	})
}

func (s scene) awaitPod(image string) string {
	pods, err := s.Cluster.WaitPods(s.t.Context(), s.Namespace, "app=db", 1, sandbox.Runs(image))
	require.NoError(s.t, err)
	return pods[0].Name
}

func (s scene) end(state rollout.State) {
	s.WaitState(s.Name, state)
	s.save("", s.Name)
}

// save waits until a workflow has closed, and stores its histories under the scenario's name and a further one.
func (s scene) save(further, workflowID string) {
	// The scenario has checked the outcome, which may be an error.
	_ = s.Temporal.Client.GetWorkflow(s.t.Context(), workflowID, "").Get(s.t.Context(), nil)
	runs, err := histories.Collect(s.t.Context(), s.Temporal.Client, workflowID)
	require.NoError(s.t, err)
	for _, run := range runs {
		require.NoError(s.t, anonymise(run))
		// A replay writes the workflow's changes of its memo into the first event.
		require.NoError(s.t, replay(proto.CloneOf(run)), "workflow %s", histories.Start(run).GetWorkflowId())
	}
	data, err := histories.Marshal(runs)
	require.NoError(s.t, err)
	host, _ := os.Hostname()
	checkout, _ := programs.Checkout()
	for _, private := range []string{"@" + host, host + ":", s.Dir, checkout} {
		require.False(s.t, bytes.Contains(data, []byte(private)), "the histories contain %q", private)
	}
	name := strings.TrimSuffix(filepath.Base(s.t.Name())+"-"+further, "-")
	require.NoError(s.t, histories.Write(filepath.Join("testdata", *set, name+suffix), runs))
}

// anonymise removes the host's name, which the SDK puts in identities and in the names of sticky queues.
func anonymise(run *history.History) error {
	host, _ := os.Hostname()
	// A rollout says who started it.
	otherHost := strings.NewReplacer("@"+host, "@recorder", `"host":"`+host+`"`, `"host":"recorder"`)
	return protorange.Range(run.ProtoReflect(), func(path protopath.Values) error {
		message, ok := path.Index(-1).Value.Interface().(protoreflect.Message)
		if !ok {
			return nil
		}
		if identity := message.Descriptor().Fields().ByName("identity"); identity != nil {
			message.Clear(identity)
		}
		if payload, ok := message.Interface().(*common.Payload); ok {
			payload.Data = []byte(otherHost.Replace(string(payload.GetData())))
		}
		if queue, ok := message.Interface().(*taskqueue.TaskQueue); ok && queue.GetKind() == enums.TASK_QUEUE_KIND_STICKY {
			queue.Name = "sticky"
		}
		return nil
	})
}
