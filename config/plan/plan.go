package plan

// APIVersion is the version of the plan format.
const APIVersion = "stagger/v1"

// Plan describes one rollout.
type Plan struct {
	// APIVersion is the version of the plan format.
	APIVersion string `json:"apiVersion"`
	// Name identifies the rollout and is its workflow ID.
	Name      string    `json:"name"`
	OnFailure OnFailure `json:"onFailure,omitempty"`
	// Windows are the only times at which units start. A rollback ignores them.
	Windows []Window `json:"windows,omitempty"`
	// Notify names endpoints in the settings.
	Notify []string `json:"notify,omitempty"`
	// Steps widen the set of clusters. Without them the plan rolls the default cluster.
	Steps []Step `json:"steps,omitempty"`
	// Command is set by `stagger run FILE -- COMMAND...`, and identifies that command. Don't write it.
	Command string `json:"command,omitempty"`
	// Destination is set by `--context`, and takes the place of the default cluster. Don't write it.
	Destination *Destination `json:"destination,omitempty"`
	// Tiers roll in order in each cluster.
	Tiers []Tier `json:"tiers"`
}

// Destination is the cluster that `--context` has picked. It travels with the plan, since the worker may have another
// kubeconfig than the command.
type Destination struct {
	// Context is the name of the kubeconfig context.
	Context string `json:"context"`
	// Identity is the UID of the kube-system namespace to which that context led the command.
	Identity string `json:"identity,omitempty"`
}

// OnFailure is what a rollout does when something fails.
type OnFailure string

// The reactions to a failure. The empty value means Halt.
const (
	Halt     OnFailure = "Halt"
	Rollback OnFailure = "Rollback"
)

// Values lists the valid spellings.
func (OnFailure) Values() []string { return []string{string(Halt), string(Rollback)} }

// Window is a weekly span of time. One whose To is not after From ends on the next day.
type Window struct {
	// Days are the days on which the window opens. None means every day.
	Days []Day `json:"days,omitempty"`
	// From is the time of day at which it opens, such as 09:00.
	From string `json:"from"`
	// To is the time of day at which it closes.
	To string `json:"to"`
	// TimeZone is a name such as Europe/Berlin. It defaults to UTC.
	TimeZone string `json:"timeZone,omitempty"`
}

// Day is a day of the week, as its first three letters.
type Day string

// Values lists the valid spellings.
func (Day) Values() []string { return []string{"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"} }

// Step widens a rollout to more clusters, or moves a canary on.
type Step struct {
	// Name is unique among the steps.
	Name string `json:"name"`
	// ExtendTo holds cluster names and label selectors.
	ExtendTo []string `json:"extendTo,omitempty"`
	// MaxParallelClusters defaults to 1.
	MaxParallelClusters int `json:"maxParallelClusters,omitempty"`
	// Capacity is each side's share of the replicas, in percent. Without it the step rolls its clusters fully.
	Capacity *Shares `json:"capacity,omitempty"`
	// Traffic is each side's weight in the route.
	Traffic *Shares `json:"traffic,omitempty"`
	// Before holds the step back.
	Before []Hold `json:"before,omitempty"`
	// During has checks that run throughout the step.
	During []Hold `json:"during,omitempty"`
	// After holds the next step back.
	After []Hold `json:"after,omitempty"`
}

// Shares divides something between the two sides of a canary.
type Shares struct {
	// Incumbent is the side that runs the earlier version.
	Incumbent int `json:"incumbent"`
	// Contender is the side that runs the change.
	Contender int `json:"contender"`
}

// Hold is something to wait for. Exactly one field is set.
type Hold struct {
	// Approval is a name, unique in the plan.
	Approval string `json:"approval,omitempty"`
	// Soak is a time to wait.
	Soak  Duration `json:"soak,omitempty"`
	Check *Check   `json:"check,omitempty"`
}

// Check asks an endpoint in the settings whether the rollout may go on.
type Check struct {
	// Prometheus names the endpoint that is asked the query.
	Prometheus string `json:"prometheus,omitempty"`
	// Query is PromQL, which may hold ${cluster} and ${labels.KEY}.
	Query string `json:"query,omitempty"`
	// Min is the least that any series may be.
	Min *float64 `json:"min,omitempty"`
	// Max is the most that any series may be.
	Max *float64 `json:"max,omitempty"`
	// Webhook names an endpoint that gets a POST. A 2xx answer is a good sample.
	Webhook string `json:"webhook,omitempty"`
	// For is how long the samples must stay good.
	For Duration `json:"for,omitempty"`
	// Timeout is how long to wait for that. Without it the first bad sample fails the check.
	Timeout Duration `json:"timeout,omitempty"`
	// Interval is the time between samples.
	Interval Duration `json:"interval,omitempty"`
}
