package inplace

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/nodes/action"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config"
)

// memberOf describes a node to the tier. It is outdated until it shows the proof or, without one, while it is in the
// boot that the baseline saw.
func memberOf(node *corev1.Node, proof *config.NodeProof, baseline *pool.Baseline) pool.Member {
	member := pool.Member{ID: memberID(node, proof), Node: node}
	if proof != nil {
		member.Outdated = !proves(node, *proof)
	} else {
		member.Outdated = baseline == nil || baseline.Has(member.ID)
	}
	return member
}

// memberID returns an ID that changes when, and only when, the action has worked.
func memberID(node *corev1.Node, proof *config.NodeProof) string {
	switch {
	case proof == nil:
		return node.Name + "@" + node.Status.NodeInfo.BootID
	case proves(node, *proof):
		return node.Name + "@done"
	}
	return node.Name
}

// idUnder is memberID for one proof.
func idUnder(proof *config.NodeProof) action.MemberID {
	return func(node *corev1.Node) string { return memberID(node, proof) }
}

// askedAs is the ID under which a member's action was started. A proof may show while the action still runs, and the
// node must not be handed back before that has ended or the node has rebooted.
func askedAs(member pool.Member, proof *config.NodeProof) string {
	if proof != nil {
		return member.Node.Name
	}
	return member.ID
}

// proves reports whether the node shows all that the proof asks for.
func proves(node *corev1.Node, proof config.NodeProof) bool {
	info := node.Status.NodeInfo
	selector, err := labels.Parse(proof.Selector)
	return err == nil && selector.Matches(labels.Set(node.Labels)) &&
		cmp.Or(proof.KubeletVersion, info.KubeletVersion) == info.KubeletVersion &&
		cmp.Or(proof.KernelVersion, info.KernelVersion) == info.KernelVersion &&
		cmp.Or(proof.OSImage, info.OSImage) == info.OSImage
}
