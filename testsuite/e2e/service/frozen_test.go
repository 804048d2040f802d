package service_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/protobuf/proto"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
)

func TestAFrozenWorkerThatIsContinuedDisruptsNothingASecondTime(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	ref := deploy(s, 4)
	holdStarts(s)
	frozen := s.Worker()
	s.Run("run", "--detach", plan(s, "app:2", ""))
	release := awaitHeld(t, s, 1)

	frozen.Signal(syscall.SIGSTOP)
	other := s.Worker()
	release()
	// Only a heartbeat timeout gives the wait to the other worker.
	awaitHeld(t, s, 2)()
	awaitHeld(t, s, 3)
	frozen.Signal(syscall.SIGCONT)
	other.Signal(syscall.SIGTERM)
	other.RequireExit(0)
	s.Cluster.ReleaseAll(s.Namespace)

	s.WaitState(s.Name, rollout.Completed)
	ref.Require(t, rolledSafely(s)...)
}

// A frozen worker's polls stay open, so Temporal goes on handing it tasks, which it reads only when it wakes. A proxy
// that withholds one task puts the freeze at exactly that point.
func TestAStartThatReachesAWorkerAfterItsTimeoutIsNotCarriedOut(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	ref := deploy(s, 2)
	// Otherwise the worker that runs the workflow would keep the activities for itself, and poll for none.
	s.Settings("clusters: [{name: sandbox, taskQueue: $NAME-cluster}]")
	s.Worker()

	var withheld atomic.Bool
	wake := make(chan struct{})
	proxy := temporalProxy(s)
	proxy.ModifyResponse = func(response *http.Response) error {
		if activityIn(response) == rollout.ActivityStart && !withheld.Swap(true) {
			select {
			case <-wake:
			case <-t.Context().Done():
			}
		}
		return nil
	}
	front := httptest.NewUnstartedServer(proxy)
	front.Config.Protocols = plainHTTP2()
	front.Start()
	t.Cleanup(front.Close)
	s.Setenv("TEMPORAL_ADDRESS", front.Listener.Addr().String())
	late := monitoredWorker(t, s, "--task-queue", s.Name+"-cluster")
	s.Use(s.Temporal)

	s.Run("run", "--detach", plan(s, "app:2", ""))
	s.WaitStatus(s.Name, func(rollout.Status) bool { return withheld.Load() })
	s.Run("pause", s.Name)
	s.WaitState(s.Name, rollout.Paused)
	close(wake)
	late.await("/metrics", `temporal_activity_execution_latency_seconds_count{activity_type="Start"`)
	ref.Require(t, referee.Untouched(pods))

	s.Run("resume", s.Name)
	require.Equal(t, "2 units replaced", s.WaitState(s.Name, rollout.Completed).Reason)
	ref.Require(t, rolledSafely(s)...)
}

// activityIn returns the type of the activity that a gRPC response hands out, if it does.
func activityIn(response *http.Response) string {
	const frameHeader = 5
	if !strings.HasSuffix(response.Request.URL.Path, "/PollActivityTaskQueue") {
		return ""
	}
	frame, _ := io.ReadAll(response.Body)
	response.Body = io.NopCloser(bytes.NewReader(frame))
	message := frame[min(len(frame), frameHeader):]
	if plain, err := gzip.NewReader(bytes.NewReader(message)); err == nil {
		message, _ = io.ReadAll(plain)
	}
	var task workflowservice.PollActivityTaskQueueResponse
	_ = proto.Unmarshal(message, &task)
	return task.GetActivityType().GetName()
}
