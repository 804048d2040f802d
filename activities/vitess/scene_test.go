package vitess

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

var (
	epoch     = time.Unix(1_000_000, 0)
	someWrite = []write{{operation: changes.Operation{Purpose: changes.Change}}}
)

// testShard is a shard with its pods and what vtctld says of it. Tablet i of shard "a" has the pod, the alias and the hostname
// "a<i>".
type testShard struct {
	*group
	reading             shard.Reading
	rules               shard.Rules
	stuckFor, faultyFor time.Duration
	budgetWaitsFor      string
}

// newShard returns an open, healthy shard of three outdated tablets, of which the first is the primary.
func newShard(name string) *testShard {
	s := &testShard{group: &group{name: shard.Name{Keyspace: "k", Shard: name}}, rules: shard.Rules{Now: epoch, Cooldown: time.Minute}}
	s.reading.Name = s.name
	for i := range 3 {
		pod := fmt.Sprint(name, i)
		s.pods = append(s.pods, shard.Pod{Name: pod, UID: pod + "-old", Outdated: true})
		s.reading.Records = append(s.reading.Records, shard.Record{Alias: pod, Hostname: pod, Shard: s.name})
	}
	s.promote(name + "0")
	return s
}

// promote makes the shard healthy under a primary whose term is long past.
func (s *testShard) promote(primary string) {
	s.reading.Primary = primary
	s.reading.Statuses = map[string]shard.Status{}
	for i, record := range s.reading.Records {
		s.reading.Records[i].Type = shard.Replica
		status := shard.Status{Answered: true, ServerUUID: record.Alias, ReadOnly: true, SourceUUID: primary, Replicating: true}
		if record.Alias == primary {
			s.reading.Records[i].Type = shard.Primary
			status = shard.Status{Answered: true, ServerUUID: primary}
		}
		s.reading.Statuses[record.Alias] = status
	}
}

func (s *testShard) status(tablet int, edit func(*shard.Status)) {
	alias := s.reading.Records[tablet].Alias
	status := s.reading.Statuses[alias]
	edit(&status)
	s.reading.Statuses[alias] = status
}

func (s *testShard) lag(tablet int) {
	s.status(tablet, func(status *shard.Status) { status.Lag = time.Hour })
}

func (s *testShard) demote() { s.status(0, func(status *shard.Status) { status.ReadOnly = true }) }

// replace gives some tablets new pods that have the change.
func (s *testShard) replace(tablets ...int) {
	for _, i := range tablets {
		s.pods[i] = shard.Pod{Name: s.pods[i].Name, UID: s.pods[i].Name + "-new"}
	}
}

func (s *testShard) assess() assessment {
	return assessment{Shard: shard.Assess(s.reading, s.pods, nil, defaultMaxLag), rules: s.rules, faultyFor: s.faultyFor}
}

// newComponent returns a Deployment of one pod that is up to date.
func newComponent(name, cell string) *component {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "db"}}
	place := apps.Place{Pod: podNamed(name + "-0"), Updated: true, Health: kube.Health{Serving: true, Available: true}}
	return &component{cell: cell, State: &apps.State{Workload: apps.Of(deployment), Observed: true, Desired: 1, Places: []apps.Place{place}}}
}

func deploymentOf(c *component) *appsv1.Deployment { return c.Object.(*appsv1.Deployment) }

func podNamed(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "db"}}
}

// scene is a Vitess cluster as plain data. It answers a planner's questions.
type scene struct {
	tier   tier
	snap   *snapshot
	memo   memo
	shards []*testShard
	// assessed lists the shards that a planner has asked about as candidates.
	assessed []string
}

// newScene has some shards as newShard makes them, and paused gates and a vtctld that both have yet to get the change.
func newScene(shardNames ...string) *scene {
	spec := plan.Vitess{Namespace: "db"}
	request := rollout.Request{Tier: plan.Tier{Vitess: &spec, ProgressTimeout: plan.Duration(10 * time.Minute)}}
	s := &scene{tier: newTier(request, spec), snap: newSnapshot()}
	for _, name := range shardNames {
		added := newShard(name)
		s.shards = append(s.shards, added)
		s.snap.groups = append(s.snap.groups, added.group)
	}
	s.snap.gates = []*component{newComponent("vtgate", "cell one")}
	s.snap.control = []*component{newComponent("vtctld", "")}
	for _, c := range s.snap.components() {
		c.writes = someWrite
	}
	pause(deploymentOf(s.gates()))
	s.syncPods()
	return s
}

func (s *scene) gates() *component { return s.snap.gates[0] }

func (s *scene) shard(name shard.Name) *testShard {
	return s.shards[slices.IndexFunc(s.shards, func(other *testShard) bool { return other.name == name })]
}

// syncPods gives each tablet pod that is not missing an object with its UID.
func (s *scene) syncPods() {
	for _, g := range s.snap.groups {
		for _, pod := range g.pods {
			if isMissing(pod) {
				delete(s.snap.tabletPods, pod.Name)
				continue
			}
			if s.snap.tabletPods[pod.Name] == nil {
				s.snap.tabletPods[pod.Name] = podNamed(pod.Name)
			}
			s.snap.tabletPods[pod.Name].UID = types.UID(pod.UID)
		}
	}
}

func (s *scene) tabletsRolled() {
	for _, rolled := range s.shards {
		rolled.replace(0, 1, 2)
	}
}

func (s *scene) controlRolled() { s.snap.control[0].writes = nil }

func (s *scene) allRolled() {
	s.tabletsRolled()
	s.controlRolled()
	s.gates().writes = nil
}

// firstWaveRolled makes the first shard a first wave that has ended.
func (s *scene) firstWaveRolled() {
	s.shards[0].replace(0, 1, 2)
	s.memo.First = s.shards[0].name
}

func (s *scene) fly(d detail) {
	s.tier.Flights = append(s.tier.Flights, rollout.Flight{Move: rollout.Move{ID: "flight " + d.Name, Detail: rollout.Pack(d)}})
}

func (s *scene) candidates(_ context.Context, groups []*group) (all []candidate, _ error) {
	for _, g := range groups {
		own := s.shard(g.name)
		s.assessed = append(s.assessed, g.name.Shard)
		all = append(all, candidate{group: g, health: own.assess(), stuckFor: own.stuckFor, budgetWaitsFor: own.budgetWaitsFor})
	}
	return all, nil
}

func (s *scene) firstUnhealthy(context.Context) (*assessment, error) {
	for _, own := range s.shards {
		if a := own.assess(); a.Trouble() != "" {
			return &a, nil
		}
	}
	return nil, nil
}

func (s *scene) follow(f flight) report {
	s.syncPods()
	judge := follower{tier: s.tier, snap: s.snap, flight: f}
	if r := judge.follow(); !r.needsShard {
		return r
	}
	judge.asked = true
	judge.health = new(s.shard(f.Own.Shard).assess())
	return judge.follow()
}

// plan is the function survey, with the scene in place of the cluster.
func (s *scene) plan() (*planner, error) {
	s.syncPods()
	p := newPlanner(s.tier, s.snap, s.memo)
	flights, err := rollout.Follow[detail](s.tier.Flights)
	if err != nil {
		return nil, err
	}
	for _, f := range flights {
		p.noteFlight(f, s.follow(f))
	}
	return p, decide(context.Background(), p, s)
}

// outcomeOf sums a survey up in one line.
func outcomeOf(survey rollout.Survey) string {
	var summaries []string
	for _, move := range survey.Moves {
		summaries = append(summaries, move.Summary)
	}
	switch {
	case survey.Failure != nil:
		return "fails: " + survey.Failure.Cause
	case len(summaries) > 0:
		return strings.Join(summaries, "; ")
	case survey.Blocker != nil && survey.Blocker.Patient:
		return "waits patiently for " + survey.Blocker.WaitsFor
	case survey.Blocker != nil:
		return "waits for " + survey.Blocker.WaitsFor
	case survey.Done:
		return "done"
	}
	return "nothing"
}

// operatorObject returns an object of the operator's that is settled, and has some annotations.
func operatorObject(name string, annotations ...string) *custom {
	object := &custom{Object: map[string]any{"spec": map[string]any{"name": name}}}
	object.SetName(name)
	object.SetUID(types.UID(name))
	object.SetLabels(map[string]string{keyspaceLabel: "k", shardLabel: name})
	annotate(object, annotations...)
	return object
}

func annotate(object metav1.Object, keys ...string) {
	editAnnotations(object, func(annotations map[string]string) {
		for _, key := range keys {
			annotations[key] = "true"
		}
	})
}
