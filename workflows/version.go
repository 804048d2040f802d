package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"
)

// adoptEvidence turns on the commands that gather evidence, which histories of format 1 lack. It is called as a pass begins
// and before each look back. A version's answer holds for the whole run, so each call asks under a name of its own: a
// rollout that an earlier release began replays as it was recorded, and gathers evidence from the first call after that.
func (r *root) adoptEvidence(ctx workflow.Context) {
	if r.evidence {
		return
	}
	r.askedForEvidence++
	change := fmt.Sprintf("evidence-%d", r.askedForEvidence)
	r.evidence = workflow.GetVersion(ctx, change, workflow.DefaultVersion, 1) == 1
}
