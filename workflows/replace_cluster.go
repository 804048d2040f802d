package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"
)

// refuseAnotherDefault refuses a plan without steps that would take a rollout to another cluster, only because it was
// sent with another context.
func refuseAnotherDefault(ctx workflow.Context, present, next *planRun) error {
	bothByDefault := len(present.Plan.Steps) == 0 && len(next.Plan.Steps) == 0
	if !bothByDefault || len(present.Clusters) == 0 || len(next.Clusters) == 0 {
		return nil
	}
	from, to := present.Clusters[0].name(), next.Clusters[0].name()
	if from == to || workflow.GetVersion(ctx, "replace-keeps-cluster", workflow.DefaultVersion, 1) != 1 {
		return nil
	}
	return fmt.Errorf("the open rollout is in cluster %s, and the new plan would roll %s; pick the first with --context, or use another name", from, to)
}
