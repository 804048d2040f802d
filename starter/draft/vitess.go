package draft

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/kube/apps"
)

// vitessClusterLabel is on all that vitess-operator creates.
const vitessClusterLabel = "planetscale.com/cluster"

// vitessFindings is a tier or a note for each installation of Vitess.
type vitessFindings struct {
	tiers []vitessTier
	notes []Note
}

type vitessTier struct {
	name string
	// fields are the lines under `vitess` that say what to roll.
	fields []string
}

// A vitessRole is one of the fields by which a tier names the workloads of an installation with no operator.
type vitessRole struct {
	field string
	// servers are the names of its containers, by which the tier and its guard know Vitess.
	servers []string
}

var vitessRoles = []vitessRole{
	{"tablets", []string{"vttablet"}},
	{"control", []string{"vtctld", "vtorc", "vtadmin"}},
	{"gates", []string{"vtgate"}},
}

// server returns the workload's container that plays the role, or nil.
func (r vitessRole) server(w *apps.Workload) *corev1.Container {
	containers := w.Template.Spec.Containers
	if at := slices.IndexFunc(containers, func(c corev1.Container) bool { return slices.Contains(r.servers, c.Name) }); at >= 0 {
		return &containers[at]
	}
	return nil
}

// findVitess takes the workloads of Vitess out of the chosen ones, so that no other tier restarts gates and tablets together.
func (n Namespace) findVitess(chosen []*apps.Workload) (found vitessFindings, rest []*apps.Workload) {
	var plain []*apps.Workload
	for _, w := range chosen {
		ofCluster := func(c unstructured.Unstructured) bool { return c.GetName() == w.Object.GetLabels()[vitessClusterLabel] }
		hasRole := func(r vitessRole) bool { return r.server(w) != nil }
		switch {
		case slices.ContainsFunc(n.VitessClusters, ofCluster):
			// Its VitessCluster stands for it.
		case slices.ContainsFunc(vitessRoles, hasRole):
			plain = append(plain, w)
		default:
			rest = append(rest, w)
		}
	}
	for _, cluster := range n.VitessClusters {
		if n.covers(&cluster) {
			tier, obstacle := operatorTier(cluster)
			found.add(n, "the VitessCluster "+cluster.GetName(), tier, obstacle)
		}
	}
	if len(plain) > 0 {
		tier, obstacle := n.plainTier(plain)
		found.add(n, "Vitess ("+namesOf(plain)+")", tier, obstacle)
	}
	return found, rest
}

// add gives an installation its tier, or says why it has none.
func (f *vitessFindings) add(n Namespace, what string, tier vitessTier, obstacle string) {
	switch {
	case n.Release != "":
		note := notef("Left out: %s, which can't be withheld from Helm. Keep its values the same in this upgrade, "+
			"or its gates may restart at once. This drafts a plan with a vitess tier:", what)
		note.Command = n.Origin.stagger("init", "-n", n.Name)
		f.notes = append(f.notes, note)
	case obstacle != "":
		f.notes = append(f.notes, notef("Left out: %s, since %s. See docs/vitess.md.", what, obstacle))
	default:
		f.tiers = append(f.tiers, tier)
	}
}

func operatorTier(cluster unstructured.Unstructured) (tier vitessTier, obstacle string) {
	if strategy, _, _ := unstructured.NestedString(cluster.Object, "spec", "updateStrategy", "type"); strategy == "Immediate" {
		return tier, "its operator restarts tablets and gates together until spec.updateStrategy.type is External"
	}
	image, _, _ := unstructured.NestedString(cluster.Object, "spec", "images", "vttablet")
	return vitessTier{name: "vitess-" + cluster.GetName(), fields: []string{
		"vitessCluster: " + scalar(cluster.GetName()),
		fmt.Sprintf("# images: {vttablet: %q, vtctld: %[1]q, vtorc: %[1]q, vtgate: %[1]q}", image),
	}}, ""
}

// plainTier names the workloads of an installation with no operator, role by role.
func (n Namespace) plainTier(workloads []*apps.Workload) (tier vitessTier, obstacle string) {
	if obstacle := plainObstacle(workloads); obstacle != "" {
		return tier, obstacle
	}
	tier.name = "vitess"
	for _, role := range vitessRoles {
		members := slices.DeleteFunc(slices.Clone(workloads), func(w *apps.Workload) bool { return role.server(w) == nil })
		if len(members) == 0 {
			continue
		}
		others := slices.DeleteFunc(slices.Clone(n.Workloads), func(w *apps.Workload) bool { return slices.Contains(members, w) })
		selector := selectorFor(labelsOfWorkloads(members), labelsOfWorkloads(others))
		if selector == "" {
			return tier, "no label tells its " + role.field + " from the other workloads"
		}
		server := role.server(members[0])
		tier.fields = append(tier.fields, role.field+":", "  selector: "+scalar(selector), fmt.Sprintf("  # images: {%s: %q}", server.Name, server.Image))
	}
	return tier, ""
}

// plainObstacle says why a vitess tier couldn't roll some workloads, or returns "".
func plainObstacle(workloads []*apps.Workload) string {
	hasTablets := false
	for _, w := range workloads {
		isTablet := vitessRoles[0].server(w) != nil
		isOnDeleteSet := w.Target.Kind == apps.StatefulSet && w.Strategy == apps.OnDelete
		switch {
		case isTablet && !isOnDeleteSet:
			return "tablets must be StatefulSets with the updateStrategy OnDelete, and " + w.Target.String() + " is not"
		case !isTablet && w.Target.Kind != apps.Deployment:
			return "all but the tablets must be Deployments, and " + w.Target.String() + " is not"
		}
		hasTablets = hasTablets || isTablet
	}
	if !hasTablets {
		return "neither its tablets nor a VitessCluster were found here"
	}
	return ""
}

func labelsOfWorkloads(workloads []*apps.Workload) (all []map[string]string) {
	for _, w := range workloads {
		all = append(all, w.Object.GetLabels())
	}
	return all
}

// vitess writes the vitess tiers. Each has an approval, wherever it stands in the plan.
func (t *tierWriter) vitess(tiers []vitessTier) {
	names, approvals := uniqueNames{}, uniqueNames{}
	for _, tier := range tiers {
		t.comment(1, "Vitess goes shard by shard, with a reparent before each primary, and its gates go last.")
		t.line(1, "- name: %s", names.from(tier.name))
		t.line(2, "vitess:")
		t.line(3, "namespace: %s", scalar(t.Name))
		for _, field := range tier.fields {
			t.line(3, "%s", field)
		}
		t.approval(approvals.from("first-shard"))
	}
}
