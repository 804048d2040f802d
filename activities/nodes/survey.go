package nodes

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/rollout"
)

// Survey implements activities.Kind.
func (k *Kind) Survey(ctx context.Context, request rollout.Request) (rollout.Survey, error) {
	s, err := k.open(ctx, request)
	if err != nil {
		return rollout.Survey{}, err
	}
	progress, err := s.followFlights(ctx)
	if err != nil {
		return rollout.Survey{}, err
	}
	s.land(progress)
	if err := s.findCramped(ctx); err != nil {
		return rollout.Survey{}, err
	}
	survey := s.survey(progress)
	if err := s.weigh(ctx, survey.Moves); err != nil {
		return rollout.Survey{}, err
	}
	return survey, nil
}

// followFlights returns the progress of every move in flight. A permanent error fails only the move that met it.
func (s *session) followFlights(ctx context.Context) ([]rollout.Progress, error) {
	for _, f := range s.flights {
		if f.Node == "" {
			continue
		}
		if err := s.drain.Reserve(ctx, f.Node); err != nil {
			return nil, err
		}
	}
	all := make([]rollout.Progress, len(s.flights))
	for i, f := range s.flights {
		progress, err := s.followFlight(ctx, f)
		if failure := kube.Permanent(err); failure != nil {
			progress = f.Fails(failure)
		} else if err != nil {
			return nil, err
		}
		if progress.Failure != nil && !f.Failed {
			s.addEvidence(ctx, progress.Failure)
		}
		all[i] = progress
	}
	return all, nil
}

// followFlight asks the view about a flight, and reads whatever the view needs to know beyond itself.
func (s *session) followFlight(ctx context.Context, f *flight) (rollout.Progress, error) {
	if err := s.readTraffic(ctx, f); err != nil {
		return rollout.Progress{}, err
	}
	switch found := s.follow(f); found.needs {
	case roomStatus:
		return s.readReservation(ctx, f)
	case liveNode:
		return s.readLiveNode(ctx, f)
	case drainStatus:
		return s.readDrain(ctx, f)
	case workloadRecovery:
		return s.readRecovery(ctx, f)
	default:
		return found.progress, nil
	}
}

func (s *session) readLiveNode(ctx context.Context, f *flight) (rollout.Progress, error) {
	_, u := s.subjectOf(f)
	live, err := s.cluster.Typed.CoreV1().Nodes().Get(ctx, u.name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return rollout.Progress{}, fmt.Errorf("read node %s: %w", u.name, err)
	}
	return s.followLiveNode(f, live), nil
}

func (s *session) readDrain(ctx context.Context, f *flight) (rollout.Progress, error) {
	g, u := s.subjectOf(f)
	if room, err := s.roomFor(ctx, g, u); !room.Met() || err != nil {
		return s.explainNoRoom(ctx, f, u, s.followRoom(f, u, room), room), err
	}
	status, err := s.drain.Next(ctx, drain.Target{Node: u.Node, Clinging: u.mark.Clinging, Cordoned: u.mark.Since, LastStage: f.Since})
	if err != nil {
		return rollout.Progress{}, err
	}
	// A guard may have taken seconds to answer.
	s.now = time.Now()
	if status.WaitsFor == "" && g.keepsForRecovery(u) {
		if progress, err := s.readRecovery(ctx, f); !progress.Done || err != nil {
			return progress, err
		}
	}
	return s.followDrain(f, status), nil
}

func (s *session) readReservation(ctx context.Context, f *flight) (rollout.Progress, error) {
	g := s.group(f.Group)
	u := g.byID[f.RoomFor]
	room, err := s.roomFor(ctx, g, u)
	if err != nil || room.Reserved() || u.BlockedBy != "" {
		return f.Completed(), err
	}
	return s.explainNoRoom(ctx, f, u, s.followRoom(f, u, room), room), nil
}

func (s *session) readRecovery(ctx context.Context, f *flight) (rollout.Progress, error) {
	wentWithNode := func(pod *corev1.Pod) bool { return s.wentWithNode(f, pod) }
	recovery, err := s.drain.Recovered(ctx, f.Workloads, f.Since, wentWithNode)
	if err != nil {
		return rollout.Progress{}, err
	}
	progress, culprit := s.followRecovery(f, recovery)
	if culprit != nil {
		return f.Fails(s.cluster.Explain(ctx, culprit)), nil
	}
	return progress, nil
}

// weigh keeps room in each node's move for the workloads that it will carry.
func (s *session) weigh(ctx context.Context, moves []rollout.Move) error {
	for i, move := range moves {
		if move.Object.Name == "" {
			continue
		}
		bulk, err := s.drain.Bulk(ctx, move.Object.Name)
		if err != nil {
			return err
		}
		moves[i].Bulk = len(move.Detail) + bulk
	}
	return nil
}
