package vitess

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/vitess/gate"
	"stagger.dev/stagger/rollout"
)

// How a gate should stop: it stays until its Service has dropped it, then gives its clients a minute to leave.
const (
	pauseBeforeStop = "5"
	drainTime       = "60s"
	graceSeconds    = 90
)

// lastWithUnderscores is the last major version of Vitess that takes flags such as --enable_buffer. Before 23 no other spelling
// of them works.
const lastWithUnderscores = 24

// gateRemedies words the changes that mend a Vitess cluster's gates.
type gateRemedies struct {
	tier tier
	// spec is that of the VitessCluster. Without it, a remedy is described and not given as a command.
	spec clusterSpec
	// major is the gates' version of Vitess, or zero.
	major int
}

// gateFlag is a flag of vtgate, without its leading dashes.
type gateFlag struct{ name, value string }

// operation is a step of a JSON Patch that adds or replaces a value.
type operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
}

func set[Value any](path string, value Value) operation {
	return operation{Op: "add", Path: path, Value: rollout.Pack(value)}
}

func (r gateRemedies) spelled(flag string) string {
	if r.major > lastWithUnderscores {
		return flag
	}
	return strings.ReplaceAll(flag, "-", "_")
}

// buffer has the gates buffer for some time.
func (r gateRemedies) buffer(length time.Duration) string {
	flags := []gateFlag{
		{r.spelled("enable-buffer"), "true"},
		{r.spelled("buffer-window"), length.String()},
		{r.spelled("buffer-max-failover-duration"), length.String()},
	}
	if len(r.spec.Cells) == 0 {
		return "first roll the gates alone, with at least " + commandLineOf(flags) + " and no --buffer-keyspace-shards"
	}
	return "first roll the gates alone, after: " + r.patchEachGateway(flags, func(g gateway) (further []operation) {
		if name, limited := g.flagNamed("buffer-keyspace-shards"); limited {
			further = append(further, set("/extraFlags/"+name, ""))
		}
		return further
	})
}

// drain has the gates let their clients leave before they stop.
func (r gateRemedies) drain() string {
	const lastTime = "the gates that run now will still cut theirs, so accept it for that one roll"
	if len(r.spec.Cells) == 0 {
		return "mend it for good: " + r.describeDrain() + " (" + lastTime + ")"
	}
	return "mend it for good (" + lastTime + "): " + r.patchEachGateway(r.drainFlags(), func(g gateway) (further []operation) {
		if g.TerminationGracePeriodSeconds < graceSeconds {
			further = append(further, set("/terminationGracePeriodSeconds", graceSeconds))
		}
		if g.Lifecycle.PreStop == nil {
			g.Lifecycle.PreStop = &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sleep", pauseBeforeStop}}}
			further = append(further, set("/lifecycle", g.Lifecycle))
		}
		return further
	})
}

func (r gateRemedies) drainFlags() []gateFlag {
	return []gateFlag{{"mysql-server-drain-onterm", "true"}, {r.spelled("onterm-timeout"), drainTime}}
}

func (r gateRemedies) describeDrain() string {
	return fmt.Sprintf("give the gates %s, a preStop pause of %ss and terminationGracePeriodSeconds: %d",
		commandLineOf(r.drainFlags()), pauseBeforeStop, graceSeconds)
}

// patchEachGateway returns the command that gives the gates of every cell some flags. further gives other changes to a cell's
// gateway, with paths below it.
func (r gateRemedies) patchEachGateway(flags []gateFlag, further func(gateway) []operation) string {
	var patch []operation
	for i, cell := range r.spec.Cells {
		path := fmt.Sprintf("/spec/cells/%d/gateway", i)
		if cell.Gateway == nil {
			patch = append(patch, set(path, struct{}{}))
		}
		for _, step := range slices.Concat(setFlags(cell.gateway(), flags), further(cell.gateway())) {
			step.Path = path + step.Path
			patch = append(patch, step)
		}
	}
	return r.tier.patchCommand(patch...)
}

// setFlags keeps a gateway's other flags, and any time that is longer already.
func setFlags(g gateway, flags []gateFlag) (steps []operation) {
	if g.ExtraFlags == nil {
		steps = append(steps, set("/extraFlags", struct{}{}))
	}
	for _, flag := range flags {
		name, _ := g.flagNamed(flag.name)
		present, _ := time.ParseDuration(g.ExtraFlags[name])
		if wanted, err := time.ParseDuration(flag.value); err == nil && present >= wanted {
			continue
		}
		steps = append(steps, set("/extraFlags/"+name, flag.value))
	}
	return steps
}

// flagNamed returns the spelling in which the gateway has a flag, or else the given one. With both, both would be passed.
func (g gateway) flagNamed(flag string) (name string, found bool) {
	for _, present := range slices.Sorted(maps.Keys(g.ExtraFlags)) {
		if gate.FlagName(present) == gate.FlagName(flag) {
			return present, true
		}
	}
	return flag, false
}

// patchCommand returns the command that applies a JSON Patch to the VitessCluster.
func (t tier) patchCommand(patch ...operation) string {
	return fmt.Sprintf("kubectl -n %s patch %s --type json -p %s", t.namespace, t.clusterTarget(), rollout.ShellWord(string(rollout.Pack(patch))))
}

func commandLineOf(flags []gateFlag) string {
	var words []string
	for _, flag := range flags {
		words = append(words, "--"+flag.name+"="+flag.value)
	}
	return strings.Join(words, " ")
}
