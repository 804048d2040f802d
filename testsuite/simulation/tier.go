package simulation

import (
	"crypto/sha256"
	"fmt"
	"time"

	"stagger.dev/stagger/rollout"
)

type podKey struct{ tier, name string }

// pod is zero until it is first replaced.
type pod struct {
	changed bool
	readyAt time.Time
}

// tierOf names a tier in its cluster: "c0/db".
func tierOf(request rollout.Request) string { return request.Cluster.Name + "/" + request.Tier.Name }

func uid(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

func setOf(request rollout.Request, zone int) string {
	return fmt.Sprintf("%s-%c", request.Tier.Name, 'a'+zone)
}

func (f *Fleet) sight(request rollout.AwaitRequest) rollout.Sighting {
	sighting := request.Turn.Sight(f.survey(request.Request), request.Flights)
	sighting.View = sighting.Digest()
	return sighting
}

func (f *Fleet) survey(request rollout.Request) rollout.Survey {
	f.mu.Lock()
	defer f.mu.Unlock()
	tier := tierOf(request)
	now := time.Now()
	survey := rollout.Survey{Done: true, Notes: f.Notes}
	if request.Goal.Withhold != "" {
		// The sets are under OnDelete, and need no withholding.
		return survey
	}
	for zone := range f.Zones {
		set := setOf(request, zone)
		wave := rollout.Wave{Name: fmt.Sprintf("zone %c", 'a'+zone)}
		for ordinal := range f.Pods {
			name := fmt.Sprint(set, "-", ordinal)
			switch p := f.pods[podKey{tier, name}]; {
			case p.changed == request.Goal.Undo:
				wave.Count(rollout.UnitOutdated)
				survey.Moves = append(survey.Moves, f.replacement(request, wave.Name, set, name))
			case now.Before(p.readyAt):
				wave.Count(rollout.UnitUnderWay)
			default:
				wave.Count(rollout.UnitDone)
			}
		}
		survey.Waves = append(survey.Waves, wave)
		survey.Done = survey.Done && wave.Done == wave.Units
	}
	for _, flight := range request.Flights {
		var progress rollout.Progress
		switch p := f.pods[podKey{tier, flight.Unit}]; {
		case flight.Unconfirmed && !flight.ForEarlierGoal && p.changed == request.Goal.Undo:
			progress = flight.NotSeen("")
		case tier == f.Broken && !request.Goal.Undo:
			progress = flight.Fails(rollout.Fail("pod/"+flight.Unit, "it is broken"))
		case now.Before(p.readyAt):
			progress = flight.Waits("the new pod to be ready")
		default:
			progress = flight.Completed()
		}
		survey.Progress = append(survey.Progress, progress)
	}
	return survey
}

func (f *Fleet) replacement(request rollout.Request, wave, set, name string) rollout.Move {
	id := uid(fmt.Sprint(tierOf(request), name, request.Goal.Undo))
	return rollout.Move{
		ID: "replace/" + id, Summary: "Replace " + name + " in " + wave, Wave: wave, Unit: name, Disrupts: true, Lock: rollout.Shared,
		Claims: []rollout.Claim{{Of: "statefulset/" + set, Count: 1, Limit: f.Pods}},
		Object: rollout.Object{APIVersion: "v1", Kind: "Pod", Namespace: "default", Name: name, UID: id},
		Detail: rollout.Pack(map[string]string{"target": "statefulset/default/" + set, "place": name, "uid": id}),
	}
}

// Start is the activity of that name.
func (f *Fleet) Start(request rollout.StartRequest) rollout.Started {
	f.mu.Lock()
	defer f.mu.Unlock()
	tier := tierOf(request.Request)
	logged := tier
	if request.Goal.Undo {
		logged = "undo " + tier
	}
	started := rollout.Started{Lock: rollout.Shared}
	for _, move := range request.Moves {
		f.pods[podKey{tier, move.Unit}] = pod{changed: !request.Goal.Undo, readyAt: time.Now().Add(f.Pace)}
		f.moves = append(f.moves, logged)
		started.Outcomes = append(started.Outcomes, rollout.Outcome{Move: &move})
	}
	return started
}

func (f *Fleet) cleanup(request rollout.Request) rollout.Leftovers {
	f.mu.Lock()
	defer f.mu.Unlock()
	var leftovers rollout.Leftovers
	for zone := range f.Zones {
		if set := setOf(request, zone); f.pods[podKey{tierOf(request), set + "-0"}].changed {
			leftovers.Changed = append(leftovers.Changed, "statefulset/"+set)
		}
	}
	return leftovers
}
