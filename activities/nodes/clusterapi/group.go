package clusterapi

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// state is a MachineDeployment with what it owns, and the Cluster that it belongs to.
type state struct {
	// key is the deployment's namespace/name.
	key        string
	api        schema.GroupVersion
	deployment machineDeployment
	sets       []machineSet
	machines   []machine
	// cluster and controlPlane are zero if there is none.
	cluster      cluster
	controlPlane controlPlane
}

func (s state) id() string { return "machinedeployment/" + s.key }

// group describes the deployment and its machines, whatever the goal.
func (s state) group(nodes pool.Nodes) pool.Group {
	deployment := s.deployment
	group := pool.Group{
		ID:         s.id(),
		UID:        string(deployment.Metadata.UID),
		Mode:       pool.OneForOne,
		Version:    deployment.Spec.Template.String(),
		Refusal:    deployment.refusal(s.api.Version),
		Missing:    deployment.Spec.Replicas,
		WhyNoSurge: "under OnDelete, Cluster API creates a machine only once the old one is gone",
	}
	if deployment.unseen() {
		group.WaitsFor = "Cluster API to see the change to " + group.ID
	}
	var earlier []string
	for _, m := range s.machines {
		set := s.setOf(m)
		member := m.member(deployment, set, nodes)
		if !member.Leaving {
			group.Missing = max(0, group.Missing-1)
		}
		if member.Outdated && set != nil {
			earlier = append(earlier, set.Spec.Template.String())
		}
		group.Members = append(group.Members, member)
	}
	if deployment.Spec.Template.Spec.FailureDomain != "" {
		group.Zone = soleZone(group.Members)
	}
	for _, set := range s.sets {
		group.Trouble = cmp.Or(group.Trouble, set.trouble())
	}
	group.Earlier = rollout.Pack(distinct(earlier))
	return group
}

// setOf returns a machine's set, or nil if the cache doesn't show it yet.
func (s state) setOf(m machine) *machineSet {
	if i := slices.IndexFunc(s.sets, func(set machineSet) bool { return set.Metadata.Name == m.setName() }); i >= 0 {
		return &s.sets[i]
	}
	return nil
}

// soleZone returns the zone that all nodes are in, or "". A failure domain need not be spelled like a zone, so the zone
// is learnt from the nodes.
func soleZone(members []pool.Member) string {
	var zones []string
	for _, member := range members {
		if member.Node != nil {
			zones = append(zones, member.Node.Labels[plan.DefaultZoneLabel])
		}
	}
	if len(distinct(zones)) != 1 {
		return ""
	}
	return zones[0]
}

// refusal says why the deployment must not be rolled, if it must not.
func (d machineDeployment) refusal(apiVersion string) string {
	_, paused := d.Metadata.Annotations[pausedAnnotation]
	switch {
	case cmp.Or(d.Spec.Rollout.Strategy.Type, d.Spec.Strategy.Type) != "OnDelete":
		field := "spec.rollout.strategy"
		if apiVersion == "v1beta1" {
			field = "spec.strategy"
		}
		return "Cluster API would replace its machines itself, with no regard for other pools' zones; set " + field + " to {type: OnDelete}"
	case paused, d.Spec.Paused, d.Status.all().Find("Paused").Status == "True":
		return "it is paused, so a deleted machine would not be replaced; unpause it"
	}
	return ""
}

// missingTemplate quotes Cluster API if it has found that the deployment refers to a template which doesn't exist.
func (d machineDeployment) missingTemplate() string {
	_, because, _ := strings.Cut(d.Status.all().Find("ScalingUp").Message, "blocked because ")
	if d.Status.lags("ScalingUp", d.Metadata) || !strings.HasSuffix(because, "not exist") {
		return ""
	}
	return because
}

// unseen reports whether Cluster API has yet to act on the deployment's latest change.
func (d machineDeployment) unseen() bool { return d.Status.ObservedGeneration < d.Metadata.Generation }

func distinct(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }
