package encryption

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// Interceptor encrypts what a Temporal client sends, and decrypts what it receives. Every client needs it, also with no
// key file, because it is what keeps an encrypted payload from a workflow.
//
// The SDK would also take the codec in its data converter. But there a missing key looks like a malformed value: a signal
// is dropped, and an activity or a workflow fails. Here the whole task is turned away, and waits for a worker with the key.
func (f *KeyFile) Interceptor() grpc.UnaryClientInterceptor {
	return (&interceptor{file: f}).intercept
}

type interceptor struct {
	file *KeyFile
	rest activityRest
}

// send makes one call to Temporal, as it is.
type send func(ctx context.Context, method string, request, response proto.Message) error

func (i *interceptor) intercept(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	send := func(ctx context.Context, method string, request, response proto.Message) error {
		return invoke(ctx, method, request, response, conn, options...)
	}
	request, response := req.(proto.Message), reply.(proto.Message)
	if _, isPoll := request.(*workflowservice.PollActivityTaskQueueRequest); isPoll && !i.mayTakeActivity(ctx) {
		return nil
	}
	keys := i.file.Keys()
	sealed, err := keys.seal(ctx, keys.announce(request))
	if err != nil {
		return err
	}
	if err := send(ctx, method, sealed, response); err != nil {
		return asWorkersTrouble(err)
	}
	// The file may have changed during a long poll.
	keys = i.file.Keys()
	unreadable := keys.open(ctx, response)
	if unreadable == nil {
		return nil
	}
	defer proto.Reset(response)
	switch task := response.(type) {
	case *workflowservice.PollWorkflowTaskQueueResponse:
		i.handBack(ctx, send, request.(*workflowservice.PollWorkflowTaskQueueRequest), task, unreadable)
		return nil
	case *workflowservice.PollActivityTaskQueueResponse:
		i.beginRest(keys, task, unreadable)
		return nil
	}
	// The SDK does not retry this kind of error, and keeps its message and its reason.
	return serviceerror.ToStatus(serviceerror.NewPermissionDenied(unreadable.Error(), unreadableReason)).Err()
}

const unreadableReason = "StaggerCannotDecrypt"

// IsUnreadable reports whether a call failed because its answer could not be decrypted.
func IsUnreadable(err error) bool {
	denied, ok := errors.AsType[*serviceerror.PermissionDenied](err)
	return ok && denied.Reason == unreadableReason
}

// asWorkersTrouble recasts a query that a worker has handed back as one that can't be answered yet. A command gives up on
// a query that has failed, but another worker may well answer this one.
func asWorkersTrouble(err error) error {
	failed, ok := errors.AsType[*serviceerror.QueryFailed](serviceerror.FromStatus(status.Convert(err)))
	if !ok || !strings.Contains(failed.Message, setting) {
		return err
	}
	return serviceerror.ToStatus(serviceerror.NewWorkflowNotReady(failed.Message)).Err()
}

func cannotRead(worker string, cause error) string {
	return fmt.Sprintf("the worker %s can't read it: %v", worker, cause)
}
