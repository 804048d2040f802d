package vitess

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/vitess/gate"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// electionGrace lets somebody else's reparent pass through its moment with two primaries.
const electionGrace = 3 * time.Second

// assessment is a shard's health, with all that is needed to decide on it. It is plain data.
type assessment struct {
	shard.Shard
	rules shard.Rules
	// gates has the configuration of each gate that answered, by its pod's name.
	gates map[string]gate.Config
	// silence is the error of a gate that did not answer.
	silence error
	// faultyFor is how long the shard has been seen without exactly one primary. Only assessor.timeFault sets it.
	faultyFor time.Duration
}

func (a assessment) next() shard.Decision { return a.Next(a.rules) }

// gatesCooldown is the longest cooldown among the gates that buffer the shard.
func (a assessment) gatesCooldown() (longest time.Duration) {
	for _, flags := range a.gates {
		if flags.Buffers(a.Name) {
			longest = max(longest, flags.Cooldown)
		}
	}
	return longest
}

// primaryFailure halts for a shard that has no primary, or several, once that has lasted.
func (a assessment) primaryFailure() *rollout.Failure {
	if a.faultyFor < electionGrace {
		return nil
	}
	return shardFailure(a.Name, "%s", a.PrimaryFault())
}

func shardFailure(name shard.Name, format string, args ...any) *rollout.Failure {
	return rollout.Fail("shard "+name.String(), format, args...)
}

// assessor judges shards by what vtctld and the gates say.
type assessor struct {
	tier     tier
	topology *topology
	gatePods []*corev1.Pod
}

// assess reads a shard from vtctld and from each Ready gate. Their answers may be maxAge old.
func (r assessor) assess(ctx context.Context, g *group, maxAge time.Duration) (assessment, error) {
	reading, err := r.topology.readShard(ctx, g, maxAge)
	if err != nil {
		return assessment{}, err
	}
	answers, err := r.topology.askGates(ctx, g.name.Keyspace, r.gatePods, maxAge)
	if err != nil {
		return assessment{}, err
	}
	a := assessment{gates: map[string]gate.Config{}}
	views := make([]shard.Gate, len(answers))
	for i, answer := range answers {
		views[i] = answer.view
		if answer.view.Answered {
			a.gates[answer.view.Pod] = answer.config
		} else if a.silence == nil {
			a.silence = answer.silence
		}
	}
	reading.Retired = r.topology.retiredShards(ctx, g.name.Keyspace, views)
	disturbed, _ := r.topology.session.disturbed.Peek(g.name)
	a.Shard = shard.Assess(reading, g.pods, views, r.tier.maxLag())
	a.rules = shard.Rules{
		Now: time.Now(), Cooldown: r.tier.cooldown(a.gatesCooldown()), Disturbed: disturbed,
		AllowBlockedWrites: r.tier.spec.AllowBlockedWrites, Undoing: r.tier.Goal.Undo,
	}
	return a, ctx.Err()
}

// assessAll returns an assessment for each group, in their order.
func (r assessor) assessAll(ctx context.Context, groups []*group, maxAge time.Duration) ([]assessment, error) {
	all := make([]assessment, len(groups))
	var reads contain.Group
	reads.SetLimit(readsAtOnce)
	for i, g := range groups {
		reads.Go(func() (err error) {
			all[i], err = r.assess(ctx, g, maxAge)
			return err
		})
	}
	return all, reads.Wait()
}

// timeFault notes whether a shard has exactly one primary, and sets faultyFor. It is not part of assess, because the
// grace must not run out while one of Stagger's own reparents is being finished.
func (r assessor) timeFault(a *assessment) {
	a.faultyFor = r.topology.session.lasted("election "+a.Name.String(), a.PrimaryFault() != "")
}
