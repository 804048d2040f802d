package workloads

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

const (
	// supportRecheck is the pace at which supporting objects are read. They are of too many kinds to watch.
	supportRecheck = 500 * time.Millisecond
	// supportsAtOnce keeps a start short, since each object is two writes to the one rollback record.
	supportsAtOnce = 25
)

// The rounds in which supporting objects are applied. Each is ready before the next begins.
const (
	foundations = iota
	configuration
	programs
)

func roundOf(target changes.Target) int {
	switch {
	case target.Group == "" && target.Kind == "Namespace", target.Kind == definitionKind:
		return foundations
	case target.Group == "" && target.Kind == "Pod", target.Group == "batch" && target.Kind == "Job":
		return programs
	}
	return configuration
}

// needsPods reports whether an object may not become ready until the workloads run. It is judged after them.
func needsPods(target changes.Target) bool {
	return slices.Contains([]string{"PersistentVolumeClaim", "Service", "APIService"}, target.Kind)
}

// supportFirst holds the workloads back until the supporting objects are applied and ready, or restored.
func (s *survey) supportFirst(ctx context.Context) error {
	if s.Goal.Undo {
		s.memo.Supported, s.memo.Finished = time.Time{}, nil
		s.held = s.undoSupports(func(created bool, _ changes.Target) bool { return !created })
		return s.confirmRestored(ctx)
	}
	s.memo.Restored = time.Time{}
	if len(s.supports) == 0 || s.memo.Supported.Equal(s.Began) {
		return nil
	}
	for round := foundations; round <= programs; round++ {
		objects := slices.DeleteFunc(slices.Clone(s.supports), func(o object) bool { return roundOf(o.Target) != round || s.skips(o.Target.String()) })
		if err := s.applySupports(ctx, objects); err != nil || s.held != "" {
			return err
		}
		waitsFor, err := s.judgeSupports(ctx, slices.DeleteFunc(objects, func(o object) bool { return needsPods(o.Target) }))
		if s.held = waitsFor; err != nil || s.held != "" {
			return err
		}
	}
	// An object may have been edited since the dry run that found it unchanged, and this verdict is kept.
	s.memo.Supported, s.doubtful = s.Began, true
	return nil
}

// confirmRestored reads the supporting objects live once they have been restored, before any pod starts with them.
func (s *survey) confirmRestored(ctx context.Context) error {
	if len(s.supports) == 0 || s.held != "" || s.memo.Restored.Equal(s.Began) {
		return nil
	}
	failure, err := s.ledger.StillChanged(ctx, func(history changes.History) bool {
		created := slices.ContainsFunc(history.Entries, func(e changes.Entry) bool { return e.Creates })
		return !created && !apps.IsWorkload(history.Target)
	})
	if failure != nil {
		s.fail(known(failure))
	} else if err == nil {
		s.memo.Restored = s.Began
	}
	return err
}

// supportLast judges every supporting object once the workloads are rolled, or deletes those that the rollout created.
func (s *survey) supportLast(ctx context.Context) (err error) {
	if !s.Goal.Undo {
		s.pending, err = s.judgeSupports(ctx, s.supports)
		return err
	}
	for round := programs; round >= foundations && s.pending == ""; round-- {
		s.pending = s.undoSupports(func(_ bool, target changes.Target) bool { return roundOf(target) == round })
	}
	return nil
}

func (s *survey) applySupports(ctx context.Context, objects []object) error {
	for _, o := range objects {
		history := s.histories.Of(o.Target)
		if len(s.flying[o.Target.Key()]) > 0 {
			s.held = o.Target.String() + " to be ready"
			continue
		}
		if history.Made(changes.Change) != nil {
			continue
		}
		effect, err := s.effectOn(ctx, o, nil)
		if err != nil {
			return err
		}
		if effect.Differs || history.Unfinished(changes.Change) {
			s.held = o.Target.String() + " to be applied"
			s.offerSupport(history.Next(changes.Change), history)
		}
	}
	return nil
}

// undoSupports offers to undo the objects that are picked, and names one that is not undone yet.
func (s *survey) undoSupports(pick func(created bool, target changes.Target) bool) (waitsFor string) {
	for _, o := range s.supports {
		history := s.histories.Of(o.Target)
		step, left := history.NextUndo()
		if !left || s.skips(o.Target.String()) || !pick(history.Entries[step.Undoes[len(step.Undoes)-1]].Creates, o.Target) {
			continue
		}
		waitsFor = o.Target.String() + " to be restored"
		if len(s.flying[o.Target.Key()]) == 0 {
			s.offerSupport(step, history)
		}
	}
	return waitsFor
}

func (s *survey) offerSupport(step changes.Operation, history changes.History) {
	if len(s.chores) < supportsAtOnce {
		s.chores = append(s.chores, writeMove(step, history))
	}
}

// judgeSupports says what the first of some objects that is not ready waits for, or "".
func (s *survey) judgeSupports(ctx context.Context, objects []object) (string, error) {
	for _, o := range objects {
		if s.skips(o.Target.String()) {
			continue
		}
		p, err := s.judgeSupport(ctx, o.Target)
		if err != nil || !p.Done {
			if p.failure != nil {
				s.fail(p.failure)
			}
			return p.WaitsFor, err
		}
	}
	return "", nil
}

func (s *survey) followSupport(ctx context.Context, f flight) (progress, error) {
	if s.Goal.Undo || needsPods(f.Target) {
		return complete(), nil
	}
	return s.judgeSupport(ctx, f.Target)
}

func (s *survey) judgeSupport(ctx context.Context, target changes.Target) (progress, error) {
	live, err := target.Get(ctx, s.cluster)
	if err != nil {
		return progress{}, fmt.Errorf("read %s: %w", target, err)
	}
	seen := slices.Contains(s.memo.Finished, target.Key())
	state, message := status.FailedStatus, "it was deleted before it was seen to be ready; run the plan again with --replace to create it anew"
	if live != nil {
		state, message = readiness(target, live)
	}
	if state == status.CurrentStatus && roundOf(target) == programs && !seen {
		s.memo.Finished = append(s.memo.Finished, target.Key())
	}
	if state == status.CurrentStatus || seen {
		return complete(), nil
	}
	s.recheckIn(supportRecheck)
	p := waiting("%s to be ready: %s", target, message)
	if state == status.FailedStatus {
		p.failure = s.explainSupport(target, live, message)
	}
	return p, nil
}

// readiness is kstatus, except that a Job, or a Pod that can end, has to succeed. It is usually a migration that the
// workloads rely on.
func readiness(target changes.Target, live *unstructured.Unstructured) (status.Status, string) {
	result, err := status.Compute(live)
	if err != nil {
		return status.UnknownStatus, err.Error()
	}
	field := func(path ...string) string {
		text, _, _ := unstructured.NestedString(live.Object, path...)
		return text
	}
	switch phase := corev1.PodPhase(field("status", "phase")); {
	case roundOf(target) != programs || result.Status != status.CurrentStatus:
	case phase == corev1.PodFailed:
		return status.FailedStatus, "it ended with an error"
	case target.Kind == "Job" && field("status", "completionTime") == "",
		target.Kind == "Pod" && field("spec", "restartPolicy") != string(corev1.RestartPolicyAlways) && phase != corev1.PodSucceeded:
		return status.InProgressStatus, "it has not finished"
	}
	return result.Status, result.Message
}

func (s *survey) explainSupport(target changes.Target, live *unstructured.Unstructured, message string) verdict {
	return func(ctx context.Context) *rollout.Failure {
		failure := rollout.Fail(target.String(), "has failed: %s", message)
		failure.Unit = target.String()
		if live == nil {
			return failure
		}
		// A report without a pod's log is better than none.
		var pods []*corev1.Pod
		switch target.Kind {
		case "Job":
			pods, _ = s.cluster.Pods(target.Namespace).OwnedBy(ctx, live.GetUID())
		case "Pod":
			if pod, _ := s.cluster.Pods(target.Namespace).Get(ctx, target.Name); pod != nil {
				pods = append(pods, pod)
			}
		}
		if len(pods) > 0 {
			pod := s.cluster.Explain(ctx, pods[0], live)
			failure.Evidence = append([]string{pod.Error()}, pod.Evidence...)
		} else {
			failure.Evidence = s.cluster.Events(ctx, live)
		}
		return failure
	}
}
