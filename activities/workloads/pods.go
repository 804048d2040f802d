package workloads

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"stagger.dev/stagger/activities/kube/apps"
)

// share is the pods of one workload in one wave.
type share struct {
	wave           *wave
	pods, outdated int
	// healthy and broken index the outdated pods that a move could replace, best first.
	healthy, broken []int
}

// drive is the tally of a workload whose pods Stagger replaces.
type drive struct {
	*survey
	*member
	pinnedZone string
	// last holds the places whose pods a guard wants to go last.
	last   map[string]bool
	bySite map[site]*share
	shares []*share
	// lowest is the first place that keeps the controller from creating later ones.
	lowest int
	// down counts the pods that are down and that no eviction in flight accounts for.
	down              int
	evicting, mending int
	// gap is the flight of a pod that has not been created again yet.
	gap *flight
	// unfinished says that some pod is not yet as the goal has it.
	unfinished bool
}

// tallyPods reports whether the workload is at the goal.
func (s *survey) tallyPods(ctx context.Context, m *member) (bool, error) {
	last, err := s.findLast(ctx, m)
	if err != nil {
		return false, err
	}
	d := &drive{survey: s, member: m, pinnedZone: m.state.PinnedZone(s.zoneLabel()), last: last, bySite: map[site]*share{}, lowest: lowestDown(m)}
	flights := map[string]*flight{}
	for i, f := range s.flying[m.Target.Key()] {
		flights[f.Place] = &s.flying[m.Target.Key()][i]
	}
	// From the highest ordinal down, as Kubernetes goes.
	for at := len(m.state.Places) - 1; at >= 0; at-- {
		if p := &m.state.Places[at]; flights[p.Key] != nil {
			d.countFlight(p, flights[p.Key])
		} else if !s.skipsPod(m, p) {
			d.count(p, at)
		}
	}
	for _, f := range flights {
		if sh := d.bySite[f.Site]; f.Act == evict && sh != nil && d.down+d.evicting > s.budget(sh.pods) {
			m.overspent = true
		}
	}
	if !m.untouched && !d.unfinished && (!m.state.Observed || len(m.state.Leaving) > 0) {
		d.unfinish(m.state.WaitsFor(m.since()))
	}
	if m.awaits != "" {
		d.unfinish(m.awaits)
	}
	return !d.unfinished && m.due == nil, d.offer(ctx)
}

// lowestDown returns the first place of an OrderedReady set that is not available. Otherwise it is past the last.
func lowestDown(m *member) int {
	if m.state.Ordered() {
		if at := slices.IndexFunc(m.state.Places, func(p apps.Place) bool { return !p.Available }); at >= 0 {
			return at
		}
	}
	return len(m.state.Places)
}

// siteOf puts a pod that has no node in no zone, unless its template allows only one. That holds up every other wave.
func (d *drive) siteOf(p *apps.Place) site {
	if p.Node == nil {
		return site{Zone: d.pinnedZone}
	}
	return site{Zone: p.Node.Labels[d.zoneLabel()], Last: d.last[p.Key]}
}

func (d *drive) join(at site) *share {
	sh := d.bySite[at]
	if sh == nil {
		w := d.waves.of(d.member, at)
		if i := slices.IndexFunc(d.shares, func(sh *share) bool { return sh.wave == w }); i >= 0 {
			sh = d.shares[i]
		} else {
			sh = &share{wave: w}
			d.shares = append(d.shares, sh)
		}
		d.bySite[at] = sh
	}
	sh.pods++
	sh.wave.Units++
	return sh
}

// countFlight counts a pod as down whatever the cache says, which may not show its eviction yet.
func (d *drive) countFlight(p *apps.Place, f *flight) {
	if w := d.join(f.Site).wave; w.Down == "" {
		w.Down = cmp.Or(f.Unit, f.Pod) + " is being replaced"
	}
	if f.Act == repair {
		d.down++
		d.mending++
	} else {
		d.evicting++
	}
	if p.Pod == nil || p.Pod.UID == f.UID {
		d.gap = f
	}
	d.unfinished = true
}

func (d *drive) count(p *apps.Place, at int) {
	sh, outdated := d.join(d.siteOf(p)), d.outdated(d.member, p)
	switch {
	case !outdated && (p.Available || d.state.Newcomer(p, d.since())):
		sh.wave.Done++
		return
	case p.Available:
		sh.healthy = append(sh.healthy, at)
	default:
		d.countDown(p, at, sh, outdated)
		// A terminating pod comes back with the template, if that is the goal's by then.
		outdated = outdated && (d.behind || !p.Terminating())
	}
	if outdated {
		sh.outdated++
		sh.wave.Outdated++
		if !d.unfinished {
			d.unfinish(d.state.Name(p) + " to be replaced")
		}
	}
}

func (d *drive) countDown(p *apps.Place, at int, sh *share, outdated bool) {
	d.down++
	d.recheckIn(p.In)
	if !sh.wave.ailing {
		sh.wave.ailing, sh.wave.Down = true, d.state.Name(p)+" "+p.Why
		if p.Unreachable() {
			sh.wave.Down += ", and its node " + p.Node.Name + " is not ready"
		}
	}
	if !d.untouched && (outdated || p.Updated) {
		d.unfinish(fmt.Sprintf("%s to be available; it %s", d.state.Name(p), p.Why))
	}
	switch {
	case !outdated && p.Updated && p.Hopeless != "" && d.settled():
		d.fail(d.explain(d.member, p, unitOf(d.member, p)))
	case outdated && d.awaits == "" && at <= d.lowest && d.broken(d.member, p):
		// Under OrderedReady a pod above the lowest one that is down would not be created again.
		sh.broken = append(sh.broken, at)
		sh.wave.Broken++
	}
}

func (d *drive) unfinish(waitsFor string) {
	if waitsFor != "" {
		d.unfinished = true
		d.await(waitsFor)
	}
}
