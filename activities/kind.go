package activities

import (
	"context"

	"stagger.dev/stagger/rollout"
)

// Kind is what a tier kind offers the engine.
//
// An error that is a *rollout.Failure, or that kube.Permanent recognises, halts the rollout. Any other is taken for an
// outage and waited out, up to the progress timeout.
type Kind interface {
	// Preview finds what would refuse or block the tier, and the difference it would make. It runs for every tier before
	// the first change of any, and writes nothing but dry runs.
	Preview(ctx context.Context, request rollout.Request) (rollout.Preview, error)

	// Targets names what the tier changes, for the locks: "statefulset/default/ingester-a". It reads only.
	Targets(ctx context.Context, request rollout.Request) ([]string, error)

	// Survey compares the cluster with the goal, and reports on the moves in flight. It reads only. It is called again
	// whenever a cache of package kube that it read changes, or after Survey.Recheck, so it must be cheap. Whatever the
	// request's Flights and Memo say, it also copes with none: the cluster is the truth.
	Survey(ctx context.Context, request rollout.Request) (rollout.Survey, error)

	// Start begins a move, or the next stage of one, that a survey offered a moment ago. It takes seconds at most, and
	// runs beside the starts of the other moves admitted with it. An earlier call for the same move may have succeeded,
	// or may still be running, so every write has a precondition. After an error, the next survey says what happened.
	Start(ctx context.Context, request rollout.Request, move rollout.Move) (rollout.Outcome, error)

	// Checkup judges the units that the tier has changed so far, while it has no move in flight. Like Survey, it reads only
	// and is called again whenever what it read changes. Its request has no manifests.
	Checkup(ctx context.Context, request rollout.Request) (rollout.Checkup, error)

	// Cleanup removes the rollout's marks from the tier, and nobody else's. It runs when the tier reaches a goal that is
	// not partial, on abort and on --replace. It may be repeated, may find nothing, and may take minutes.
	Cleanup(ctx context.Context, request rollout.Request) (rollout.Leftovers, error)
}
