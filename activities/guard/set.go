package guard

import (
	"cmp"
	"context"
	"slices"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// A Set is several guards as one. They are asked in order, and a pod goes only if all let it.
type Set []Guard

// Needs implements Guard.
func (s Set) Needs(ctx context.Context, stop Stop) (needs []kube.Need) {
	for _, guard := range s {
		needs = append(needs, guard.Needs(ctx, stop)...)
	}
	return needs
}

// Preview implements Guard.
func (s Set) Preview(ctx context.Context, stop Stop, preview *rollout.Preview) error {
	for _, guard := range s {
		if err := guard.Preview(ctx, stop, preview); err != nil {
			return err
		}
	}
	return nil
}

// GoesLast implements Guard.
func (s Set) GoesLast(ctx context.Context, stop Stop) (bool, error) {
	for _, guard := range s {
		if last, err := guard.GoesLast(ctx, stop); last || err != nil {
			return last, err
		}
	}
	return false, nil
}

// Judge implements Guard.
func (s Set) Judge(ctx context.Context, stop Stop) (Ruling, error) {
	return s.combine(func(guard Guard) (Ruling, error) { return guard.Judge(ctx, stop) })
}

// Clear implements Guard. A guard is not asked until those before it have let the pod go.
func (s Set) Clear(ctx context.Context, stop Stop) (waitsFor string, err error) {
	for _, guard := range s {
		if waitsFor, err := guard.Clear(ctx, stop); waitsFor != "" || err != nil {
			return waitsFor, err
		}
	}
	return "", nil
}

// Rejoined implements Guard.
func (s Set) Rejoined(ctx context.Context, successor Stop) (Ruling, error) {
	return s.combine(func(guard Guard) (Ruling, error) { return guard.Rejoined(ctx, successor) })
}

// Irreversible implements Guard.
func (s Set) Irreversible(ctx context.Context, stop Stop) (why string, err error) {
	for _, guard := range s {
		if why, err := guard.Irreversible(ctx, stop); why != "" || err != nil {
			return why, err
		}
	}
	return "", nil
}

// Cleanup implements Guard. It returns the first error, but every guard has its turn: another's outage is no reason to
// leave work half done.
func (s Set) Cleanup(ctx context.Context, request rollout.Request) (left []string, err error) {
	for _, guard := range s {
		ownLeft, ownErr := guard.Cleanup(ctx, request)
		left = append(left, ownLeft...)
		err = cmp.Or(err, ownErr)
	}
	return left, err
}

// combine returns a ruling with the claims of all guards, and the texts of the first that has any.
func (s Set) combine(ask func(Guard) (Ruling, error)) (all Ruling, err error) {
	for _, guard := range s {
		ruling, err := ask(guard)
		if err != nil {
			return Ruling{}, err
		}
		all.Claims = append(all.Claims, ruling.Claims...)
		if all.WaitsFor == "" {
			all.WaitsFor, all.Patient = ruling.WaitsFor, ruling.Patient
		}
		all.First = cmp.Or(all.First, ruling.First)
		all.Interrupted = all.Interrupted || ruling.Interrupted
		all.Recheck = rollout.Sooner(all.Recheck, ruling.Recheck)
	}
	return all, nil
}

// Preflight adds to a preview what the guards say about the pods that a tier will stop: the rights that they lack, their
// refusals, what they would now wait for, and their own previews.
func (s Set) Preflight(ctx context.Context, stops []Stop, preview *rollout.Preview) error {
	// Without its rights a guard can't judge, and would only report an outage.
	missing, err := s.missingRights(ctx, stops)
	if len(missing) > 0 || err != nil {
		preview.Problems = append(preview.Problems, missing...)
		return err
	}
	for _, stop := range stops {
		ruling, err := s.Judge(ctx, stop)
		if err := kube.RefuseIfPermanent(preview, err); err != nil {
			return err
		}
		if err := kube.RefuseIfPermanent(preview, s.Preview(ctx, stop, preview)); err != nil {
			return err
		}
		switch {
		case ruling.WaitsFor == "":
		case stop.Reason == Drain:
			preview.Warn("a drain would now wait for %s", ruling.WaitsFor)
		default:
			preview.Warn("the rollout would now wait for %s", ruling.WaitsFor)
		}
	}
	preview.Problems = withoutRepeats(preview.Problems)
	return nil
}

// withoutRepeats keeps the first of equal lines. A guard refuses each pod of a shard in the same words, and the pods of
// different shards may alternate.
func withoutRepeats(lines []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(lines, func(line string) bool {
		repeated := seen[line]
		seen[line] = true
		return repeated
	})
}

// missingRights names the rights that the guards need for some pods of one cluster, and that its user lacks.
func (s Set) missingRights(ctx context.Context, stops []Stop) ([]string, error) {
	var needs []kube.Need
	for _, stop := range stops {
		for _, need := range s.Needs(ctx, stop) {
			if !slices.Contains(needs, need) {
				needs = append(needs, need)
			}
		}
	}
	if len(needs) == 0 {
		return nil, nil
	}
	return stops[0].Cluster.Missing(ctx, needs...)
}
