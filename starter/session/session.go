// Package session connects one command to Temporal: to the user's service, or to the embedded server of the state
// folder, whose commands agree among themselves on who runs the worker.
//
// Begin with [Open]. A command then says with [Session.Take] which [Role] it needs, and election.go starts and stops its
// worker to match. handover.go carries its calls on when the embedded server changes hands.
package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"stagger.dev/stagger/activities"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/worker"
	"stagger.dev/stagger/worker/embedded/folder"
	"stagger.dev/stagger/worker/encryption"
)

// Embedded is the embedded server, which only main links in.
type Embedded interface {
	// Exists reports whether a state folder has a database.
	Exists(stateDir string) bool
	// Join creates the state folder if need be, and returns once its server runs, here or in another process.
	// If it runs here, its web UI decrypts with the keys.
	Join(ctx context.Context, settings config.Settings, keys *encryption.KeyFile, logger *slog.Logger) (Server, error)
}

// Server is a running embedded server.
type Server interface {
	// Dial connects to the server, taking it over if its host has gone.
	Dial(ctx context.Context) (net.Conn, error)
	// Where gives the server's address, the URL of its web UI and the ID of its process.
	Where() (address, ui string, pid int)
}

// ErrNoState says that the embedded server has never run on the state folder, and so knows no rollout.
var ErrNoState = errors.New("there is no state")

// Options say what a command needs of its session.
type Options struct {
	Settings config.Settings
	// Embedded is nil in a build that leaves the server out.
	Embedded Embedded
	// Create allows a new state folder.
	Create bool
	// Notices are told which Temporal is used.
	Notices io.Writer
	// OnFault is told when the state folder can no longer be written, and with nil when it can again. It may be nil.
	OnFault func(fault error)
	// Logger is for the worker and the client. The embedded server logs to the state folder.
	Logger *slog.Logger
	// Metrics may be nil.
	Metrics client.MetricsHandler
}

// Session is a command's connection to Temporal.
type Session struct {
	Client    client.Client
	Namespace string
	// Name is how messages refer to this Temporal.
	Name string
	// Keys are those with which Client encrypts and decrypts.
	Keys *encryption.KeyFile

	taskQueue string
	// server and election are nil with a Temporal service.
	server   Server
	election *election
	// stopWatching ends watchFolder. It is nil if that does not run.
	stopWatching context.CancelFunc
	closed       sync.Once
}

// Open connects to the user's Temporal service if one is configured, and else to the embedded server.
func Open(ctx context.Context, o Options) (*Session, error) {
	keys, err := encryption.Open(o.Settings.Encryption, o.Logger)
	if err != nil {
		return nil, err
	}
	options, external, err := config.Temporal()
	switch {
	case err != nil:
		return nil, err
	case external:
		return openService(ctx, options, keys, o)
	case o.Embedded == nil:
		return nil, errors.New("this build of stagger has no embedded server: set TEMPORAL_ADDRESS or a Temporal profile")
	case !o.Create && !o.Embedded.Exists(o.Settings.StateDir):
		return nil, fmt.Errorf("%w in %s, and no Temporal service is set", ErrNoState, o.Settings.StateDir)
	}
	return openEmbedded(ctx, keys, o)
}

func openService(ctx context.Context, options client.Options, keys *encryption.KeyFile, o Options) (*Session, error) {
	options.Logger = log.NewStructuredLogger(o.Logger)
	options.MetricsHandler = o.Metrics
	s := &Session{
		Name:      "Temporal at " + cmp.Or(options.HostPort, client.DefaultHostPort),
		Namespace: cmp.Or(options.Namespace, client.DefaultNamespace),
		Keys:      keys, taskQueue: o.Settings.TaskQueue,
	}
	fmt.Fprintf(o.Notices, "Using %s, namespace %s, task queue %s.\n", s.Name, s.Namespace, o.Settings.TaskQueue)
	options.ConnectionOptions.DialOptions = append(options.ConnectionOptions.DialOptions,
		reconnectWithin(2*time.Second), grpc.WithChainUnaryInterceptor(keys.Interceptor()))
	var err error
	s.Client, err = client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("%s can't be reached: %w; check TEMPORAL_ADDRESS or the Temporal profile", s.Name, err)
	}
	return s, nil
}

func openEmbedded(ctx context.Context, keys *encryption.KeyFile, o Options) (*Session, error) {
	server, err := o.Embedded.Join(ctx, o.Settings, keys, FileLogger(o.Settings.StateDir))
	if err != nil {
		return nil, err
	}
	s := &Session{
		Name: "the embedded server on " + o.Settings.StateDir, Namespace: client.DefaultNamespace,
		Keys: keys, taskQueue: o.Settings.TaskQueue, server: server,
	}
	hosts := &handover{server: server, interrupted: ctx.Done()}
	s.Client, err = client.DialContext(ctx, client.Options{
		HostPort:       "passthrough:///embedded",
		Logger:         log.NewStructuredLogger(o.Logger),
		MetricsHandler: o.Metrics,
		ConnectionOptions: client.ConnectionOptions{
			DialOptions: []grpc.DialOption{
				grpc.WithContextDialer(hosts.dial), reconnectWithin(200 * time.Millisecond),
				grpc.WithChainUnaryInterceptor(keys.Interceptor(), hosts.intercept),
			},
			GetSystemInfoTimeout: time.Minute,
		},
	})
	if fault := folder.Reported(err); fault != nil {
		return nil, fault
	}
	if err != nil {
		return nil, fmt.Errorf("%s can't be reached: %w; see %s", s.Name, err, filepath.Join(o.Settings.StateDir, logName))
	}
	s.election = newElection(s.Client, o.Settings, o.Logger)
	s.announce(o)
	if o.OnFault != nil {
		// The watch outlasts Ctrl-C, after which a command may stay for its moves.
		var watching context.Context
		watching, s.stopWatching = context.WithCancel(context.WithoutCancel(ctx))
		go s.watchFolder(watching, o.OnFault)
	}
	return s, nil
}

// reconnectWithin caps the pause between attempts to reconnect, which gRPC would let grow to two minutes.
func reconnectWithin(limit time.Duration) grpc.DialOption {
	return grpc.WithConnectParams(grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: limit},
		MinConnectTimeout: 20 * time.Second,
	})
}

// announce says where the embedded server runs.
func (s *Session) announce(o Options) {
	address, ui, pid := s.server.Where()
	switch pid {
	case 0:
		fmt.Fprintf(o.Notices, "Using %s, which is changing hands.\n", s.Name)
	case os.Getpid():
		fmt.Fprintf(o.Notices, "Started %s: Temporal at %s, web UI at %s\n", s.Name, address, ui)
	default:
		fmt.Fprintf(o.Notices, "Using %s, hosted by process %d: Temporal at %s, web UI at %s\n", s.Name, pid, address, ui)
	}
	if o.Create && worker.ThisRunner().CI {
		fmt.Fprintln(o.Notices, "CI is set, so the embedded server's state ends with this runner. If a rollout is cut short, "+
			"the next `stagger run` or `stagger rollback` of its name takes it over, on any runner.")
	}
}

// IsEmbedded reports whether the session uses the embedded server.
func (s *Session) IsEmbedded() bool { return s.server != nil }

// Link gives a rollout's page in the web UI, or nothing if the UI's address is not known.
func (s *Session) Link(name string) string {
	if s.server == nil {
		return ""
	}
	_, ui, _ := s.server.Where()
	if ui == "" {
		return ""
	}
	return ui + "/rollouts/" + url.PathEscape(name)
}

// Take gives this command a role until Close. With a Temporal service it does nothing, since the workers are the user's.
func (s *Session) Take(role Role) error {
	if s.election == nil {
		return nil
	}
	if role >= Moving {
		if err := s.RequireKeys(context.Background()); err != nil {
			return err
		}
	}
	return folder.Explain(s.election.settings.StateDir, s.election.take(role))
}

// Attended reports whether rollouts go on without this command. Ask before taking the role Moving, or after Close.
func (s *Session) Attended() bool { return s.election == nil || isLocked(s.election.moversLock.Path()) }

// RunsWorker reports whether this command's worker is the one that moves rollouts.
func (s *Session) RunsWorker() bool { return s.election != nil && s.election.workerLock.Locked() }

// Departure is that of this command's worker, or nil unless that is the one that moves rollouts.
func (s *Session) Departure() *activities.Departure {
	if !s.RunsWorker() {
		return nil
	}
	return s.election.departure()
}

// OtherWorker describes the other process whose worker runs the embedded server's rollouts, if there is one.
func (s *Session) OtherWorker() (Holder, bool) {
	if s.election == nil {
		return Holder{}, false
	}
	return s.election.otherHolder()
}

// Close stops this command's worker and disconnects. It may be called twice.
func (s *Session) Close() {
	s.closed.Do(func() {
		if s.stopWatching != nil {
			s.stopWatching()
		}
		if s.election != nil {
			s.election.leave()
		}
		s.Client.Close()
	})
}
