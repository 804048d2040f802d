package clouds

import "slices"

// The beginnings of an activity's description.
const (
	launching   = "Launching a new EC2 instance: "
	terminating = "Terminating EC2 instance: "
)

// An activity is a launch or a termination, as DescribeScalingActivities reports it.
type activity struct{ description, status, message string }

// noteFailure records a launch that failed. One that fails again and again is recorded once.
func (g *Group) noteFailure(reason string) {
	failure := activity{description: "Launching a new EC2 instance.  Status Reason: " + reason, status: "Failed", message: reason}
	if len(g.history) == 0 || g.history[len(g.history)-1] != failure {
		g.history = append(g.history, failure)
	}
}

// activities lists those in progress first, and then the others from the newest.
func (g *Group) activities() (items []string) {
	all := slices.Clone(g.history)
	for _, instance := range g.Instances {
		switch instance.State {
		case "Pending":
			all = append(all, activity{description: launching + instance.ID, status: "PreInService"})
		case "Pending:Wait":
			all = append(all, activity{description: launching + instance.ID, status: "MidLifecycleAction"})
		case "Terminating", "Terminating:Proceed":
			all = append(all, activity{description: terminating + instance.ID, status: "InProgress"})
		case "Terminating:Wait":
			all = append(all, activity{description: terminating + instance.ID, status: "MidLifecycleAction"})
		}
	}
	for _, one := range slices.Backward(all) {
		items = append(items, element("member",
			text("Description", one.description), text("StatusCode", one.status), text("StatusMessage", one.message)))
	}
	return items
}
