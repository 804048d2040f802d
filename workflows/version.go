package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"
)

// evidenceVersion says whether the run may issue the commands that the histories of release 4a7444d lack: looking back,
// withdrawing canaries, and restoring configuration first.
type evidenceVersion struct {
	enabled bool
	asked   int
}

// enable turns those commands on, unless the run is replaying a time before them. It is called as a pass begins and before
// each look back. A version's answer lasts for the whole run, so each call asks under a name of its own: a rollout that
// an earlier release began replays as it was recorded, and gathers evidence from the first call after that.
func (v *evidenceVersion) enable(ctx workflow.Context) {
	if v.enabled {
		return
	}
	v.asked++
	change := fmt.Sprintf("evidence-%d", v.asked)
	v.enabled = workflow.GetVersion(ctx, change, workflow.DefaultVersion, 1) == 1
}
