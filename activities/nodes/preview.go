package nodes

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/room"
	"stagger.dev/stagger/rollout"
)

// Preview implements activities.Kind.
func (k *Kind) Preview(ctx context.Context, request rollout.Request) (preview rollout.Preview, err error) {
	cluster, err := k.fleet.Connect(ctx, request.Cluster)
	if err != nil {
		return preview, err
	}
	needs := slices.Concat(drain.Needs(request), cluster.RecordNeeds(), []kube.Need{
		{Verbs: "get list watch patch", Resource: "nodes"},
		{Verbs: "list watch", Resource: "services"},
	})
	if request.Tier.NodePools.ReservesRoom() {
		needs = append(needs, room.Needs(k.placeholdersIn(cluster))...)
	}
	preview.Problems, err = cluster.Missing(ctx, needs...)
	if err != nil || len(preview.Problems) > 0 {
		return preview, err
	}
	s, err := k.openCluster(ctx, request)
	if err != nil {
		return preview, err
	}
	for rank := range s.spec.Pools {
		if err := kube.RefuseIfPermanent(&preview, s.checkPool(ctx, rank, &preview)); err != nil {
			return preview, err
		}
	}
	due := s.previewGroups(&preview)
	if err := s.inspectRoom(ctx, &preview); err != nil {
		return preview, err
	}
	if err := s.drain.InspectLocalVolumes(ctx, s.nodesToGiveUp(), &preview); err != nil {
		return preview, err
	}
	err = s.drain.Inspect(ctx, due, &preview)
	return preview, err
}

// nodesToGiveUp returns the nodes whose machines the tier has yet to end, and their disks with them.
func (v *view) nodesToGiveUp() (nodes []*corev1.Node) {
	for _, g := range v.groups {
		if g.Mode.KeepsNode() || g.Destination.OldNodesStay {
			continue
		}
		for _, u := range g.units {
			if u.due && !u.asked() && u.Node != nil {
				nodes = append(nodes, u.Node)
			}
		}
	}
	return nodes
}

// inspectRoom adds to a preview the pods that could find no room, in the groups that follow demand.
func (s *session) inspectRoom(ctx context.Context, preview *rollout.Preview) error {
	for _, g := range s.groups {
		var demands []room.Demand
		for _, u := range g.where(g.needsRoom) {
			demand, err := s.demandOf(ctx, g, u)
			if err != nil {
				return err
			}
			demands = append(demands, demand)
		}
		if len(demands) == 0 {
			continue
		}
		if err := s.room.Inspect(ctx, g.name, demands, preview); err != nil {
			return err
		}
	}
	return nil
}

// checkPool adds the problems that a pool's provider finds to a preview. If there are none, it reads the pool.
func (s *session) checkPool(ctx context.Context, rank int, preview *rollout.Preview) error {
	provider, err := s.provider(rank)
	if err != nil {
		return err
	}
	problems, err := provider.Check(ctx, s.scope(rank))
	preview.Problems = append(preview.Problems, problems...)
	if err != nil || len(problems) > 0 {
		return err
	}
	return s.readPool(ctx, rank)
}

// previewGroups adds what the view shows to a preview, and returns the nodes that are due.
func (v *view) previewGroups(preview *rollout.Preview) (due []string) {
	var revision rollout.RevisionDigest
	for _, g := range v.groups {
		revision.Add(g.ID, g.Version)
		if g.Refusal != "" {
			preview.Refuse("%s", g.refused().Error())
		}
		if g.Change != nil {
			preview.Changes = append(preview.Changes, *g.Change)
		}
		g.describe(preview)
		for _, warning := range v.warnings(g) {
			preview.Warnings = append(preview.Warnings, g.name+": "+warning)
		}
	}
	preview.Revision = revision.String()
	preview.Units = v.unitsByWave()
	return v.dueNodes(preview)
}

// describe tells the status what happens to the group's nodes, and whether a rollback could undo that.
func (g *group) describe(preview *rollout.Preview) {
	due := g.count((*unit).waiting)
	if due == 0 {
		return
	}
	action := "replace "
	switch {
	case g.Mode.KeepsNode():
		action = "drain and run the node action on "
	case g.Mode.SpansTwoPools():
		action = "move the pods off "
	}
	preview.Described = append(preview.Described, rollout.TargetChange{Targets: []string{g.name}, Action: action + rollout.Count(due, "node")})
	switch {
	case g.Irreversible != "":
		preview.WayBack.None = cmp.Or(preview.WayBack.None, g.name+": "+g.Irreversible)
	case len(preview.WayBack.Doubts) == 0:
		preview.WayBack.Doubts = []string{"a pool goes back only if its provider still has the one version that its nodes ran before"}
	}
}

// unitsByWave names the units that are due in each wave, pool by pool and in their turn.
func (v *view) unitsByWave() map[string][]string {
	names := map[string][]string{}
	for _, g := range v.groups {
		for _, u := range g.where((*unit).waiting) {
			names[u.slot.Name] = append(names[u.slot.Name], u.name)
		}
	}
	return names
}

// warnings lists the provider's own, and where the group will be rolled otherwise than the plan may lead one to expect.
func (v *view) warnings(g *group) []string {
	const named = 5
	warnings := slices.Clone(g.Warnings)
	addsNone := !g.CanSurge && !g.Mode.FollowsDemand()
	if addsNone && g.unasked() > 0 && v.asksForSurge() {
		why := cmp.Or(g.WhyNoSurge, "its provider adds no nodes")
		warnings = append(warnings, fmt.Sprintf("%s, so it can't surge, and a node is unavailable while it is replaced", why))
	}
	var zoneless, cordoned []string
	for _, u := range g.units {
		if u.due && u.slot.HasNoZone() {
			zoneless = append(zoneless, u.name)
		}
		if u.due && u.mark == nil && u.Node != nil && u.Node.Spec.Unschedulable {
			cordoned = append(cordoned, u.name)
		}
	}
	if len(zoneless) > 0 {
		warnings = append(warnings, "nodes with no zone label go last, one at a time: "+rollout.Enumerate(zoneless, named))
	}
	if len(cordoned) > 0 {
		warnings = append(warnings,
			"nodes that somebody else has cordoned are rolled in their turn, and never uncordoned: "+rollout.Enumerate(cordoned, named))
	}
	return warnings
}

// asksForSurge reports whether the plan spells out a budget that only a surge can keep to.
func (v *view) asksForSurge() bool {
	surges := v.spec.MaxSurge != nil && v.spec.MaxSurge.Value > 0
	sparesNone := v.spec.MaxUnavailable != nil && v.spec.MaxUnavailable.Value == 0
	return surges || sparesNone
}

// dueNodes returns the nodes that are due, and refuses once each group that overlaps an earlier one.
func (v *view) dueNodes(preview *rollout.Preview) (due []string) {
	owners := map[string]*group{}
	for _, g := range v.groups {
		refused := false
		for _, u := range g.units {
			switch other := owners[u.name]; {
			case other != nil && !refused:
				refused = true
				preview.Refuse("%s is in both %s and %s; a node must be in one pool only", u.name, other.name, g.name)
			case other == nil && u.due && u.Node != nil:
				due = append(due, u.name)
			}
			owners[u.name] = g
		}
	}
	return due
}
