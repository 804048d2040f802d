package vitess

import (
	"slices"

	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

const controlWave = "the control components"

// waveOf puts all shards but the first in one wave, so that a slow shard holds up no other.
func (s *surveyor) waveOf(name shard.Name) string {
	switch s.first {
	case shard.Name{}:
		return "all shards"
	case name:
		return "shard " + name.String()
	default:
		return "the other shards"
	}
}

func (s *service) wave() string {
	if s.cell == "" {
		return controlWave
	}
	return "the gates of " + s.cell
}

// waves leaves Down empty: the failure domain is the shard, which a claim guards.
func (s *surveyor) waves() []rollout.Wave {
	var tablets []rollout.Wave
	if s.first != (shard.Name{}) {
		tablets = []rollout.Wave{{Name: s.waveOf(s.first)}}
	}
	for _, g := range s.in.groups {
		for _, pod := range g.pods {
			flying := slices.ContainsFunc(s.flying, func(d detail) bool { return d.Name == pod.Name })
			tablets = tally(tablets, s.waveOf(g.name), isOutdated(pod) && !flying, !flying && (pod.Skipped || !pod.Outdated && pod.Down == ""))
		}
	}
	if s.gatesFirst() {
		return slices.Concat(s.serviceWaves(s.in.gates), s.serviceWaves(s.in.control), tablets)
	}
	return slices.Concat(tablets, s.serviceWaves(s.in.control), s.serviceWaves(s.in.gates))
}

func (s *surveyor) serviceWaves(services []*service) []rollout.Wave {
	var waves []rollout.Wave
	for _, service := range services {
		waves = tally(waves, service.wave(), service.hasWork() && !s.rolling(service), !service.hasWork() && !s.rolling(service))
	}
	return waves
}

func tally(waves []rollout.Wave, name string, outdated, done bool) []rollout.Wave {
	i := slices.IndexFunc(waves, func(w rollout.Wave) bool { return w.Name == name })
	if i < 0 {
		i, waves = len(waves), append(waves, rollout.Wave{Name: name})
	}
	waves[i].Units++
	if outdated {
		waves[i].Outdated++
	}
	if done {
		waves[i].Done++
	}
	return waves
}
