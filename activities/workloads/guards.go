package workloads

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/rollout"
)

func (t *tier) stop(pod *corev1.Pod) guard.Stop {
	return guard.Stop{Request: t.Request, Cluster: t.cluster, Pod: pod, Reason: guard.Replace}
}

// findLast returns the places of a workload's outdated pods that a guard wants to go last.
func (s *survey) findLast(ctx context.Context, m *member) (map[string]bool, error) {
	last := map[string]bool{}
	for i := range m.state.Places {
		p := &m.state.Places[i]
		if !p.Available || !s.outdated(m, p) {
			continue
		}
		goesLast, err := s.guards.GoesLast(ctx, s.stop(p.Pod))
		if err != nil {
			return nil, err
		}
		if goesLast {
			last[p.Key] = true
		}
	}
	return last, nil
}

// guarded returns the move that the guards allow in place of one that would stop a pod: the same with their claims, or
// one that prepares for it. It reports false if they hold the pod.
func (d *drive) guarded(ctx context.Context, move rollout.Move, p *apps.Place, w *wave) (rollout.Move, bool, error) {
	ruling, err := d.guards.Judge(ctx, d.stop(p.Pod))
	d.recheckIn(ruling.Recheck)
	if failure := kube.Permanent(err); failure != nil {
		held := *failure
		held.Unit = move.Unit
		d.fail(known(&held))
		return move, false, nil
	}
	if ruling.WaitsFor != "" {
		w.block(ruling.WaitsFor, false)
	}
	if ruling.WaitsFor != "" || err != nil {
		return move, false, err
	}
	move.Claims = append(move.Claims, ruling.Claims...)
	if ruling.First == "" {
		return move, true, nil
	}
	move.ID, move.Summary, move.Unit = fmt.Sprintf("prepare %s %s", p.Pod.Name, p.Pod.UID), ruling.First, ""
	move.Detail = rollout.Pack(detail{Act: prepare, Target: d.Target, Site: d.siteOf(p), Place: p.Key, Pod: p.Pod.Name, UID: p.Pod.UID})
	// Nothing is prepared for a pod until the template that it is to get has been written.
	return move, d.due == nil, nil
}

// followPreparation judges from the guards alone, since the answer to the start may have been lost with the worker.
func (s *survey) followPreparation(ctx context.Context, f flight, m *member) (progress, error) {
	if m == nil || m.state == nil {
		return complete(), nil
	}
	at := slices.IndexFunc(m.state.Places, func(p apps.Place) bool { return p.Pod != nil && p.Pod.UID == f.UID })
	if at < 0 || m.state.Places[at].Terminating() || s.skipsPod(m, &m.state.Places[at]) {
		return complete(), nil
	}
	ruling, err := s.guards.Judge(ctx, s.stop(m.state.Places[at].Pod))
	s.recheckIn(ruling.Recheck)
	switch failure := kube.Permanent(err); {
	case failure != nil:
		return progress{}.failing(known(failure)), nil
	case ruling.Interrupted:
		return progress{Progress: f.Continues(f.Move, "what was interrupted to be finished")}, nil
	case ruling.First != "":
		return progress{Progress: f.Withdrawn()}, nil
	case f.ForEarlierGoal:
		return complete(), err
	}
	return progress{Progress: f.CompletedUnless(ruling.WaitsFor)}, err
}

// followRejoin holds the move of a pod whose successor is available, until the guards say that it is back.
func (s *survey) followRejoin(ctx context.Context, f flight, successor *corev1.Pod) (progress, error) {
	ruling, err := s.guards.Rejoined(ctx, s.stop(successor))
	if ruling.WaitsFor != "" {
		s.recheckIn(ruling.Recheck)
	}
	return progress{Progress: f.CompletedUnless(ruling.WaitsFor)}, err
}
