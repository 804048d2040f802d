package worker

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/namespace/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"

	"stagger.dev/stagger/config"
)

// staleBacklog answers a worker's calls as Temporal does when the tasks on a sticky queue have timed out: it reports a backlog
// with one task, and then has nothing more on that queue.
type staleBacklog struct {
	stickyPolls, normalPolls atomic.Int32
	// reported is closed once the worker has heard of the backlog.
	reported chan struct{}
	// polledAgain is closed when the worker comes back to the normal queue after that.
	polledAgain chan struct{}
	// ended is closed to end all long polls.
	ended chan struct{}
}

func (s *staleBacklog) answer(_ context.Context, _ string, request, reply any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) error {
	switch reply := reply.(type) {
	case *workflowservice.DescribeNamespaceResponse:
		reply.NamespaceInfo = &namespace.NamespaceInfo{}
	case *workflowservice.PollWorkflowTaskQueueResponse:
		if request.(*workflowservice.PollWorkflowTaskQueueRequest).GetTaskQueue().GetKind() == enums.TASK_QUEUE_KIND_STICKY {
			s.pollSticky(reply)
		} else {
			s.pollNormal()
		}
	}
	return nil
}

func (s *staleBacklog) pollSticky(reply *workflowservice.PollWorkflowTaskQueueResponse) {
	switch s.stickyPolls.Add(1) {
	case 1:
		reply.TaskToken, reply.BacklogCountHint = []byte("task"), 5
		reply.WorkflowExecution, reply.WorkflowType = &common.WorkflowExecution{}, &common.WorkflowType{}
		return
	case 2:
		close(s.reported)
	}
	<-s.ended
}

func (s *staleBacklog) pollNormal() {
	switch s.normalPolls.Add(1) {
	case 1:
		<-s.reported
		return
	case 2:
		close(s.polledAgain)
	}
	<-s.ended
}

func TestABacklogOnTheStickyQueueLeavesTheNormalQueuePolled(t *testing.T) {
	temporal := &staleBacklog{reported: make(chan struct{}), polledAgain: make(chan struct{}), ended: make(chan struct{})}
	c, err := client.NewLazyClient(client.Options{
		HostPort:          "127.0.0.1:1",
		Logger:            log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
		ConnectionOptions: client.ConnectionOptions{DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(temporal.answer)}},
	})
	require.NoError(t, err)
	defer c.Close()
	w := New(c, config.Settings{TaskQueue: "stagger"}, Options{QueriesOnly: true})
	require.NoError(t, w.Start())
	defer w.Stop()
	defer close(temporal.ended)

	select {
	case <-temporal.polledAgain:
	case <-time.After(30 * time.Second):
		require.Failf(t, "the normal queue is left unpolled", "%d polls went to the sticky queue", temporal.stickyPolls.Load())
	}
}
