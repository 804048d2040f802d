package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// maxFindings bounds each list of problems, warnings and leftovers.
const maxFindings = 100

// fanOut is how many clusters may be sent the plan's tiers, and their moves in flight, at once.
func (p *program) fanOut() int { return perTask(p.Size + rollout.MaxWeight) }

const planTooLarge = "the plan is larger than 1 MiB; split it"

// readPlan has a plan decoded. It refuses a huge one itself, since Temporal would not carry that to the activity.
func readPlan(ctx workflow.Context, text []byte, attempts int32) (rollout.Loaded, error) {
	if len(text) > plan.MaxSize {
		return rollout.Loaded{Problems: []string{planTooLarge}}, nil
	}
	c := call{activity: rollout.ActivityLoad, summary: "Read the plan", attempts: attempts, timeout: time.Minute}
	return execute[rollout.Loaded](ctx, c, rollout.LoadRequest{Text: text})
}

// load reads a plan. If it is refused, the program has only Problems.
func (r *root) load(ctx workflow.Context, text []byte) program {
	loaded, err := readPlan(ctx, text, attemptsFor(time.Minute))
	if err != nil {
		loaded.Problems = []string{"could not read the plan: " + err.Error()}
	}
	if len(loaded.Problems) > 0 {
		return program{Problems: first(loaded.Problems, maxFindings)}
	}
	r.Owner.Installation, r.Searchable = loaded.Installation, loaded.Searchable

	p := program{Plan: loaded.Plan, Digest: loaded.Digest, Route: loaded.Route, Began: workflow.Now(ctx), Size: len(rollout.Pack(loaded.Plan))}
	if p.Plan.Name != r.Owner.Name {
		p.Warnings = append(p.Warnings, fmt.Sprintf(
			"the plan is named %s, but the rollout goes by its workflow ID, %s", p.Plan.Name, r.Owner.Name))
	}
	for _, itinerary := range loaded.Clusters {
		c := &clusterRun{Cluster: itinerary.Cluster}
		c.Step = slices.IndexFunc(p.Route, func(stop rollout.Stop) bool { return slices.Contains(stop.Adds, c.Cluster.Name) })
		for _, index := range itinerary.Tiers {
			c.Tiers = append(c.Tiers, &tierRun{Index: index, Phase: rollout.Pending})
		}
		p.Clusters = append(p.Clusters, c)
	}
	return p
}

func unchecked(c *clusterRun) bool { return !c.Checked }

// startPatience bounds the wait for a cluster before the first change, when it is as likely to be misnamed as down.
const startPatience = time.Minute

// preflight pins and checks every cluster, before the first change to any. It waits out an outage for as long as its
// patience and the tiers' progress timeouts allow.
func (r *root) preflight(ctx workflow.Context, p *program, patience time.Duration) {
	const pause = 3 * time.Second
	inParallel(ctx, p.clustersWhere(unchecked), p.fanOut(), func(ctx workflow.Context, c *clusterRun) bool {
		left := patience
		if len(p.Problems) > 0 {
			// The rollout is refused in any case.
			left = 0
		}
		for _, tier := range p.specs(c) {
			left = min(left, tier.Timeout())
		}
		found := r.checkCluster(ctx, p, c)
		if found.Outage && left > 0 {
			r.note(ctx, place{cluster: c}, fmt.Sprintf("Waiting up to %s for an outage to end: %s", left, firstProblem(found)))
		}
		for found.Outage && left > 0 && ctx.Err() == nil {
			asked := workflow.Now(ctx)
			_ = workflow.NewTimerWithOptions(ctx, pause, workflow.TimerOptions{Summary: "Wait for the outage to end"}).Get(ctx, nil)
			found = r.checkCluster(ctx, p, c)
			// Time in which no worker ran says nothing about the cluster.
			left -= min(workflow.Now(ctx).Sub(asked), startPatience/2)
		}
		if ctx.Err() != nil && (found.Outage || found.Identity == "") {
			return false
		}
		p.record(c, found)
		r.publish()
		return true
	})
}

func (r *root) checkCluster(ctx workflow.Context, p *program, c *clusterRun) rollout.Preflight {
	request := rollout.PreflightRequest{
		Owner: r.Owner, Cluster: c.Cluster, Tiers: p.specs(c), Began: p.Began, Checks: p.Route.Checks(c.Cluster.Name),
	}
	found, err := execute[rollout.Preflight](ctx, call{
		activity: rollout.ActivityPreflight,
		summary:  "Check cluster " + c.Cluster.Name,
		cluster:  c.Cluster,
		attempts: attemptsFor(time.Minute),
		timeout:  10 * time.Minute,
	}, request)
	if err != nil {
		return rollout.Preflight{Problems: []string{err.Error()}}
	}
	return found
}

func firstProblem(found rollout.Preflight) string {
	problems := found.Problems
	for _, tier := range found.Tiers {
		problems = slices.Concat(problems, tier.Problems)
	}
	return cmp.Or(problems...)
}

func (p *program) record(c *clusterRun, found rollout.Preflight) {
	c.Checked, c.Cluster.Identity = true, found.Identity
	where := "cluster " + c.Cluster.Name
	p.Problems = appendFindings(p.Problems, where, found.Problems)
	for _, other := range p.Clusters {
		if other != c && found.Identity != "" && other.Cluster.Identity == found.Identity {
			p.Problems = appendFindings(p.Problems, where, []string{rollout.SameCluster(other.Cluster.Name)})
		}
	}
	for i, tier := range found.Tiers {
		name := p.spec(c.Tiers[i]).Name
		c.Tiers[i].View = viewOf(name, tier.Survey)
		c.Tiers[i].Revision, c.Tiers[i].Unneeded = tier.Revision, tier.Survey.Done
		c.Tiers[i].Unmade = tier.Unmade
		c.Tiers[i].unsynced = tier.Survey.Unsynced(p.spec(c.Tiers[i]))
		if len(p.Clusters) > maxDetailedClusters {
			c.Tiers[i].View.Waves = nil
		}
		p.Problems = appendFindings(p.Problems, where+", tier "+name, tier.Problems)
		p.Warnings = appendFindings(p.Warnings, where+", tier "+name, tier.Warnings)
	}
}

func appendFindings(list []string, where string, findings []string) []string {
	for _, finding := range findings {
		if line := rollout.Clip(where+": "+finding, 4*maxLine); len(list) < maxFindings && !slices.Contains(list, line) {
			list = append(list, line)
		}
	}
	return list
}
