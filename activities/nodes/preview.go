package nodes

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/rollout"
)

// Preview implements activities.Kind.
func (k *Kind) Preview(ctx context.Context, request rollout.Request) (preview rollout.Preview, err error) {
	cluster, err := k.fleet.Connect(ctx, request.Cluster)
	if err != nil {
		return preview, err
	}
	needs := slices.Concat(drain.Needs(request), cluster.RecordNeeds(), []kube.Need{{Verbs: "get list watch patch", Resource: "nodes"}})
	if preview.Problems, err = cluster.Missing(ctx, needs...); err != nil || len(preview.Problems) > 0 {
		return preview, err
	}
	v, err := k.lookAtCluster(ctx, request)
	if err != nil {
		return preview, err
	}
	for rank := range v.spec.Pools {
		problems, err := v.checkPool(ctx, rank)
		if failure := kube.Permanent(err); failure != nil {
			problems = append(problems, failure.Error())
		} else if err != nil {
			return preview, err
		}
		preview.Problems = append(preview.Problems, problems...)
	}
	revision := sha256.New()
	for _, g := range v.groups {
		v.previewGroup(g, &preview)
		fmt.Fprintln(revision, g.ID, g.Version)
	}
	preview.Revision = fmt.Sprintf("%x", revision.Sum(nil)[:8])
	return preview, v.drain.Inspect(ctx, v.claimNodes(&preview), &preview)
}

func (v *view) checkPool(ctx context.Context, rank int) ([]string, error) {
	provider, scope, err := v.scope(rank)
	if err != nil {
		return nil, err
	}
	if problems, err := provider.Check(ctx, scope); err != nil || len(problems) > 0 {
		return problems, err
	}
	return nil, v.readPool(ctx, rank)
}

func (v *view) previewGroup(g *group, preview *rollout.Preview) {
	warn := func(format string, args ...any) {
		preview.Warnings = append(preview.Warnings, g.name+": "+fmt.Sprintf(format, args...))
	}
	if g.Refusal != "" {
		preview.Problems = append(preview.Problems, g.refused().Error())
	}
	if g.Change != nil {
		preview.Changes = append(preview.Changes, *g.Change)
	}
	for _, warning := range g.Warnings {
		warn("%s", warning)
	}
	surge, unavailable := v.spec.MaxSurge, v.spec.MaxUnavailable
	if g.NoSurge != "" && g.unasked() > 0 && (surge != nil && surge.Value > 0 || unavailable != nil && unavailable.Value == 0) {
		warn("%s, so it can't surge, and a node is unavailable while it is replaced", g.NoSurge)
	}
	var zoneless, cordoned []string
	for _, u := range g.units {
		if u.due && u.slot.Name == rollout.NoZone {
			zoneless = append(zoneless, u.name)
		}
		if u.due && u.mark == nil && u.Node != nil && u.Node.Spec.Unschedulable {
			cordoned = append(cordoned, u.name)
		}
	}
	if len(zoneless) > 0 {
		warn("nodes with no zone label go last, one at a time: %s", rollout.Enumerate(zoneless, 5))
	}
	if len(cordoned) > 0 {
		warn("nodes that somebody else has cordoned are rolled in their turn, and never uncordoned: %s", rollout.Enumerate(cordoned, 5))
	}
}

// claimNodes returns the nodes that are due, and refuses pools that overlap.
func (v *view) claimNodes(preview *rollout.Preview) (due []string) {
	owners := map[string]*group{}
	for _, g := range v.groups {
		overlaps := false
		for _, u := range g.units {
			if other := owners[u.name]; other != nil && !overlaps {
				overlaps = true
				preview.Refuse("%s is in both %s and %s; a node must be in one pool only", u.name, other.name, g.name)
			} else if other == nil && u.due && u.Node != nil {
				due = append(due, u.name)
			}
			owners[u.name] = g
		}
	}
	return due
}
