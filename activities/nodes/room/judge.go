package room

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
)

// A Host is the tier's view of a node on which a placeholder runs.
type Host struct {
	// Closed says that the node will take no pod, since it is cordoned, outdated or leaving.
	Closed bool
	// NotYet says why the node doesn't work, and reads well on its own. It is empty if it does.
	NotYet string
}

// Hosts judges a node by its name.
type Hosts func(node string) Host

// Status says whether a demand is met. With nothing due and no Awaited, it is.
type Status struct {
	// lacking lists the tenants that need a placeholder, and useless the placeholders that hold no room for any.
	lacking []types.UID
	useless []Placeholder
	// witnessed says that the witness exists.
	witnessed bool
	// Awaited is a placeholder that doesn't run on a working node yet, and Why says so in a few words.
	Awaited Placeholder
	Why     string
}

// Due reports whether Reserve has anything to do.
func (s Status) Due() bool { return len(s.lacking)+len(s.useless) > 0 }

// Met reports whether every tenant has its room.
func (s Status) Met() bool { return !s.Due() && s.Why == "" }

// Reserved reports whether the tenants that the node had at its reservation have their room. That is enough for its cordon:
// until then pods may come and go faster than their placeholders, and the drain sees to those.
func (s Status) Reserved() bool {
	begun := s.witnessed || len(s.lacking) == 0
	return begun && s.Why == ""
}

// wanted lists the tenants that need a placeholder.
func (d Demand) wanted() (tenants []types.UID) {
	for _, tenant := range d.Tenants {
		tenants = append(tenants, tenant.UID)
	}
	if d.Witness {
		tenants = append(tenants, witness)
	}
	return tenants
}

// Judge compares a demand with the placeholders. It does no I/O.
func (r *Room) Judge(demand Demand, hosts Hosts) Status {
	status := Status{lacking: demand.wanted()}
	for _, p := range r.Placeholders {
		// A witness that has served stays until its node has gone, and keeps the new node from its autoscaler.
		hasServed := p.tenant() == witness && !demand.Witness
		if p.From() != demand.Node.Name || hasServed {
			continue
		}
		i := slices.Index(status.lacking, p.tenant())
		if i < 0 || p.spent(demand, hosts) {
			status.useless = append(status.useless, p)
			continue
		}
		status.lacking = slices.Delete(status.lacking, i, i+1)
		status.witnessed = status.witnessed || p.tenant() == witness
		// One that has a node tells more than one that has none.
		tellsMore := status.Why == "" || status.Awaited.Spec.NodeName == ""
		if why := p.whyNot(hosts); why != "" && tellsMore {
			status.Awaited, status.Why = p, why
		}
	}
	return status
}

// spent reports whether the placeholder has ended, was made for another aim, or runs where its tenant's successor could not.
func (p Placeholder) spent(demand Demand, hosts Hosts) bool {
	misplaced := p.Spec.NodeName != "" && hosts(p.Spec.NodeName).Closed
	return misplaced || kube.Finished(p.Pod) || p.Annotations[aimAnnotation] != demand.aim()
}

// whyNot says why the placeholder is no evidence of room yet, or returns "". It reads well on its own.
func (p Placeholder) whyNot(hosts Hosts) string {
	node := p.Spec.NodeName
	switch {
	case node == "":
		return "no up-to-date node has room"
	case hosts(node).NotYet != "":
		return hosts(node).NotYet
	case !p.Taken():
		return node + " has not started a pod"
	}
	return ""
}
