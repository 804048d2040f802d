package session

import (
	"context"
	"io"
	"log/slog"
	"net"
	"path"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/worker/embedded/folder"
	"stagger.dev/stagger/worker/encryption"
)

// hosts is an embedded server with a new host for each connection.
type hosts struct {
	t *testing.T
	// fatal is the call during which a host exits, the first time that it comes.
	fatal string
	// nextIsUp holds every host but the first back until it is closed. It may be nil.
	nextIsUp chan struct{}

	mu      sync.Mutex
	started int
	// received are the requests of the fatal call.
	received []proto.Message
	fault    *folder.Fault
}

func (h *hosts) Exists(string) bool                   { return true }
func (h *hosts) Where() (address, ui string, pid int) { return "", "", 0 }

func (h *hosts) Join(context.Context, config.Settings, *encryption.KeyFile, *slog.Logger) (Server, error) {
	return h, nil
}

func (h *hosts) Dial(ctx context.Context) (net.Conn, error) {
	h.mu.Lock()
	h.started++
	isSuccessor := h.started > 1
	h.mu.Unlock()
	if isSuccessor && h.nextIsUp != nil {
		<-h.nextIsUp
	}
	listener := bufconn.Listen(1 << 16)
	var host *grpc.Server
	host = grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
		exits, fault := h.receive(path.Base(info.FullMethod), request.(proto.Message))
		if exits {
			go host.Stop()
			<-ctx.Done()
		}
		if fault != nil {
			return nil, serviceerror.ToStatus(fault.Refusal()).Err()
		}
		// An empty message reads as the answer to any call.
		return &workflowservice.GetSystemInfoResponse{}, nil
	}))
	workflowservice.RegisterWorkflowServiceServer(host, workflowservice.UnimplementedWorkflowServiceServer{})
	go func() { _ = host.Serve(listener) }()
	h.t.Cleanup(host.Stop)
	return listener.DialContext(ctx)
}

func (h *hosts) receive(call string, request proto.Message) (exits bool, fault *folder.Fault) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if call == h.fatal {
		h.received = append(h.received, request)
		exits = len(h.received) == 1
	}
	return exits, h.fault
}

func (h *hosts) setFault(fault *folder.Fault) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fault = fault
}

func (h *hosts) open(ctx context.Context, onFault func(error)) (*Session, error) {
	o := Options{
		Settings: config.Settings{StateDir: h.t.TempDir()}, Embedded: h,
		Notices: io.Discard, Logger: slog.New(slog.DiscardHandler), OnFault: onFault,
	}
	keys, err := encryption.Open(o.Settings.Encryption, o.Logger)
	require.NoError(h.t, err)
	s, err := openEmbedded(ctx, keys, o)
	if err == nil {
		h.t.Cleanup(s.Close)
	}
	return s, err
}

func start(ctx context.Context, s *Session) error {
	_, err := s.Client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: "shop", TaskQueue: "stagger"}, "Rollout")
	return err
}

func describe(ctx context.Context, s *Session) error {
	_, err := s.Client.WorkflowService().DescribeWorkflowExecution(ctx, &workflowservice.DescribeWorkflowExecutionRequest{})
	return err
}

func TestTheNextHostGetsTheVeryRequestDuringWhichTheLastOneExited(t *testing.T) {
	for _, call := range []string{"GetSystemInfo", "DescribeWorkflowExecution", "StartWorkflowExecution", "SignalWorkflowExecution"} {
		t.Run(call, func(t *testing.T) {
			h := &hosts{t: t, fatal: call}
			s, err := h.open(t.Context(), nil)
			require.NoError(t, err)
			require.NoError(t, describe(t.Context(), s))
			require.NoError(t, start(t.Context(), s))
			require.NoError(t, s.Client.SignalWorkflow(t.Context(), "shop", "", "pause", nil))
			require.Len(t, h.received, 2)
			require.True(t, proto.Equal(h.received[0], h.received[1]), "the request ID, by which Temporal tells a repeat, is the same")
		})
	}
}

func TestACallWhoseTimeRunsOutBetweenTwoHostsIsStillAnswered(t *testing.T) {
	h := &hosts{t: t, fatal: "StartWorkflowExecution", nextIsUp: make(chan struct{})}
	s, err := h.open(t.Context(), nil)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	context.AfterFunc(ctx, func() { close(h.nextIsUp) })
	require.NoError(t, start(ctx, s))
	require.Len(t, h.received, 2)
}

func TestAnInterruptedCommandWaitsForNoNextHost(t *testing.T) {
	h := &hosts{t: t, fatal: "DescribeWorkflowExecution", nextIsUp: make(chan struct{})}
	defer close(h.nextIsUp)
	command, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	s, err := h.open(command, nil)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(command, time.Second)
	defer cancel()
	context.AfterFunc(ctx, interrupt)
	require.ErrorAs(t, describe(ctx, s), new(*serviceerror.Canceled))
}

func TestAFaultOfTheStateFolderReachesEveryCommandAndSoDoesItsEnd(t *testing.T) {
	h := &hosts{t: t}
	told := make(chan error, 2)
	s, err := h.open(t.Context(), func(fault error) { told <- fault })
	require.NoError(t, err)

	full := &folder.Fault{Dir: "/state", Kind: folder.Full, Cause: syscall.ENOSPC}
	h.setFault(full)
	require.EqualError(t, <-told, full.Error())
	require.EqualError(t, folder.Reported(start(t.Context(), s)), full.Error(), "the SDK does not retry it into a timeout")
	_, err = h.open(t.Context(), nil)
	require.EqualError(t, err, full.Error())

	h.setFault(nil)
	require.NoError(t, <-told)
	require.NoError(t, start(t.Context(), s))
}
