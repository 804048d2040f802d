package vitess

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/vitess/gate"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/activities/vitess/vtctld"
)

const (
	// recheck is the pace at which vtctld and the gates are asked about a shard at work, and lately how old an answer
	// may be for that.
	recheck = 500 * time.Millisecond
	lately  = recheck - 100*time.Millisecond
	// seldom is the same for what belongs to a whole keyspace and costs vtctld a call to every shard.
	seldom      = 10 * time.Second
	readsAtOnce = 16
	// cooldownMargin covers the time from a promotion to the end of the buffering, and skew between clocks.
	cooldownMargin = 5 * time.Second
)

// assessment is a shard's health, with what is needed to decide on it.
type assessment struct {
	shard.Shard
	rules shard.Rules
	// gates has the configuration of each gate that answered, and silence the error of one that did not.
	gates   map[string]gate.Config
	silence error
}

func (a assessment) next() shard.Decision { return a.Next(a.rules) }

// assess reads a shard from vtctld and from each Ready gate. An answer may be maxAge old, unless the tier reads afresh.
func (t *tier) assess(ctx context.Context, g *group, gates []*corev1.Pod, maxAge time.Duration) (assessment, error) {
	reading, err := t.readShard(ctx, g, maxAge)
	if err != nil {
		return assessment{}, err
	}
	a := assessment{gates: map[string]gate.Config{}}
	views := t.readGates(ctx, &a, g.name.Keyspace, gates, maxAge)
	reading.Retired = t.readRetired(ctx, g.name.Keyspace, views)
	disturbed, _ := t.session.disturbed.Peek(g.name)
	a.Shard = shard.Assess(reading, g.pods, views, t.maxLag())
	a.rules = shard.Rules{
		Now: time.Now(), Cooldown: t.cooldown(a.gatesCooldown(g.name)), Disturbed: disturbed,
		AllowBlockedWrites: t.spec.AllowBlockedWrites, Undoing: t.Goal.Undo,
	}
	return a, ctx.Err()
}

func (a assessment) gatesCooldown(name shard.Name) (longest time.Duration) {
	for _, config := range a.gates {
		if config.Buffers(name) {
			longest = max(longest, config.Cooldown)
		}
	}
	return longest
}

// cooldown lets a plan go below the gates' own only on purpose: one that repeats their value still gets the margin.
func (t *tier) cooldown(gates time.Duration) time.Duration {
	planned := time.Duration(t.spec.BufferCooldown)
	if gates == 0 || planned > 0 && planned < gates {
		return planned
	}
	return max(planned, gates+cooldownMargin)
}

// readRetired asks only about shards whose primary a gate does not see serving.
func (t *tier) readRetired(ctx context.Context, keyspace string, views []shard.Gate) (retired []string) {
	for _, view := range views {
		for _, sight := range view.Sights {
			if sight.Type != shard.Primary || sight.Serving {
				continue
			}
			name := shard.Name{Keyspace: keyspace, Shard: sight.Shard}
			serves, err := t.session.serves.Get(name, seldom, func() (bool, error) {
				client, err := t.session.vtctld()
				if err != nil {
					return false, err
				}
				return client.Serves(ctx, name)
			})
			if err == nil && !serves {
				retired = append(retired, sight.Shard)
			}
		}
	}
	return retired
}

func (t *tier) assessAll(ctx context.Context, groups []*group, gates []*corev1.Pod, maxAge time.Duration) ([]assessment, error) {
	all := make([]assessment, len(groups))
	var reads contain.Group
	reads.SetLimit(readsAtOnce)
	for i, g := range groups {
		reads.Go(func() (err error) {
			all[i], err = t.assess(ctx, g, gates, maxAge)
			return err
		})
	}
	return all, reads.Wait()
}

// within shortens maxAge so that no answer predates a decision to disrupt. Answers are still shared within it.
func (t *tier) within(maxAge time.Duration) time.Duration {
	if t.deciding.IsZero() {
		return maxAge
	}
	return min(maxAge, time.Since(t.deciding))
}

func (t *tier) readShard(ctx context.Context, g *group, maxAge time.Duration) (shard.Reading, error) {
	client, err := t.session.vtctld()
	if err != nil {
		return shard.Reading{}, err
	}
	reading, err := t.session.readings.Get(g.name, t.within(maxAge), func() (shard.Reading, error) {
		return client.Shard(ctx, g.name, func(record shard.Record) bool {
			// vtctld would wait long for a tablet whose pod is gone. One that is not Ready may be half way through a reparent.
			return slices.ContainsFunc(g.pods, func(pod shard.Pod) bool { return !pod.Hopeless && pod.IP != "" && pod.IsAt(record.Hostname) })
		})
	})
	if err != nil {
		return reading, err
	}
	reading.Durability, err = t.session.durability.Get(g.name.Keyspace, t.within(seldom), func() (shard.Durability, error) {
		return client.Durability(ctx, g.name.Keyspace)
	})
	for _, workflow := range t.readWorkflows(ctx, client) {
		if workflow.Touches(g.name.Keyspace) {
			reading.Resharding = reading.Resharding || workflow.Type == "Reshard"
			if workflow.CuttingOver {
				reading.Cutover = workflow.Name
			}
		}
	}
	return reading, err
}

// readWorkflows reads often only while there are workflows. For a keyspace that can't be asked it keeps what it knew,
// so that one shard without a primary doesn't stop the others.
func (t *tier) readWorkflows(ctx context.Context, client *vtctld.Client) []vtctld.Workflow {
	maxAge := seldom
	known, _ := t.session.workflows.Peek(struct{}{})
	if len(known) > 0 {
		maxAge = t.within(4 * recheck)
	}
	workflows, _ := t.session.workflows.Get(struct{}{}, maxAge, func() ([]vtctld.Workflow, error) {
		workflows, err := client.Workflows(ctx)
		for _, earlier := range known {
			if err != nil && !slices.ContainsFunc(workflows, func(w vtctld.Workflow) bool { return w.Name == earlier.Name }) {
				workflows = append(workflows, earlier)
			}
		}
		return workflows, ctx.Err()
	})
	return workflows
}

func (t *tier) readGates(ctx context.Context, a *assessment, keyspace string, pods []*corev1.Pod, maxAge time.Duration) []shard.Gate {
	pods = slices.DeleteFunc(slices.Clone(pods), isUnavailable)
	views, reached := make([]shard.Gate, len(pods)), make([]reachedGate, len(pods))
	var reads contain.Group
	reads.SetLimit(readsAtOnce)
	for i, pod := range pods {
		reads.Go(func() (err error) {
			views[i].Pod = pod.Name
			if reached[i], err = t.reachGate(ctx, pod); err != nil {
				return err
			}
			views[i].Sights, err = t.session.sights.Share(ctx, sightKey{pod.UID, keyspace}, t.within(maxAge), func() (map[string]shard.Sight, error) {
				return reached[i].client.Sights(ctx, keyspace)
			})
			config := reached[i].config
			views[i].Answered, views[i].Cells, views[i].Types, views[i].Filtered = err == nil, config.Cells, config.Types, config.Filtered
			return err
		})
	}
	a.silence = reads.Wait()
	for i, view := range views {
		if view.Answered {
			a.gates[view.Pod] = reached[i].config
		}
	}
	return views
}

func (t *tier) reachGate(ctx context.Context, pod *corev1.Pod) (reachedGate, error) {
	return t.session.gates.Share(ctx, pod.UID, always, func() (reached reachedGate, err error) {
		reached.client = gate.New(t.session.dialGate(pod))
		reached.config, err = reached.client.Config(ctx)
		return reached, err
	})
}
