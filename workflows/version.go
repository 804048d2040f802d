package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"
)

// adoptEvidence turns on the commands that gather evidence, which histories of format 1 lack. It is called as each pass
// begins. A version's answer holds for the whole run, so each pass asks under a name of its own: a rollout that an
// earlier release began replays as it was recorded, and gathers evidence from its first new pass on.
func (r *root) adoptEvidence(ctx workflow.Context) {
	if r.evidence {
		return
	}
	r.passesWithoutEvidence++
	change := fmt.Sprintf("evidence-%d", r.passesWithoutEvidence)
	r.evidence = workflow.GetVersion(ctx, change, workflow.DefaultVersion, 1) == 1
}
