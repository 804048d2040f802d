package vitess

import (
	"fmt"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// act is what a move does. Its values are stored in workflow histories.
type act string

// The acts with which a move begins.
const (
	// actChange writes the change to a VitessCluster.
	actChange act = "change"
	// actHandshake releases keyspaces, shards or cells, to learn that the operator has handed a change down to them.
	actHandshake act = "handshake"
	// actPauseGates pauses the gates' Deployments.
	actPauseGates act = "hold"
	// actOpen hands the change to a shard.
	actOpen act = "open"
	// actReplace restarts a tablet.
	actReplace act = "replace"
	// actReparent moves a shard's primary.
	actReparent act = "reparent"
	// actRoll has Kubernetes roll a Deployment.
	actRoll act = "roll"
)

// The acts of later stages.
const (
	// actWithdraw is the stage of actReplace that takes a pod's release back.
	actWithdraw act = "withdraw"
	// actProlong is the stage of actReplace that only moves its timeout, while the tablet restores from a backup.
	actProlong act = "prolong"
	// actReinstate is the stage of actReplace that makes a restarted primary writable.
	actReinstate act = "reinstate"
	// actMend is the stage of actReparent that finishes an interrupted one.
	actMend act = "mend"
)

func (a act) replacesTablet() bool {
	return a == actReplace || a == actWithdraw || a == actProlong || a == actReinstate
}

func (a act) reparents() bool { return a == actReparent || a == actMend }

// detail is the kind's own account of a move.
type detail struct {
	Act   act        `json:"act"`
	Shard shard.Name `json:"shard,omitzero"`
	// Name is that of a pod or a Deployment, or the resource of a handshake.
	Name string `json:"name,omitempty"`
	UID  string `json:"uid,omitempty"`
	// From and To are the aliases of a reparent. From alone is that of a primary that is replaced with no reparent.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Answered says that vtctld has reported the reparent, or the reinstatement, as complete.
	Answered bool `json:"answered,omitempty"`
	// Attempt counts the stages of a reparent after its first.
	Attempt int `json:"attempt,omitempty"`
	// Generation is the VitessCluster's when a handshake began.
	Generation int64 `json:"generation,omitempty"`
}

func (d detail) inShard() bool { return d.Shard != shard.Name{} }

// unsettlesPrimary reports whether the move may have left its shard with no writable primary.
func (d detail) unsettlesPrimary() bool { return d.From != "" && !d.Answered }

// flight is a move in flight, with its detail as Own.
type flight = rollout.Followed[detail]

// memo is what surveys tell their successors.
type memo struct {
	// Begun says that there has been something to roll.
	Begun bool `json:"begun,omitempty"`
	// First is the shard of the first wave.
	First shard.Name `json:"first,omitzero"`
	// Handshakes has, by resource, the generation of the VitessCluster that is known to have reached it.
	Handshakes map[string]int64 `json:"handshakes,omitempty"`
}

// shardClaim keeps a shard to one disruption at a time.
func shardClaim(name shard.Name) rollout.Claim {
	return rollout.Claim{Of: "shard " + name.String(), Count: 1, Limit: 1}
}

// reparentClaim keeps a keyspace to one reparent at a time. A gate's buffer ends early, or late, when two shards of a
// keyspace fail over at once.
func reparentClaim(keyspace string) rollout.Claim {
	return rollout.Claim{Of: "reparents in keyspace " + keyspace, Count: 1, Limit: 1}
}

// preparation returns a move that restarts nothing and belongs to no wave.
func preparation(d detail, summary string) rollout.Move {
	return rollout.Move{ID: string(d.Act) + "/" + d.Name, Summary: summary, Detail: rollout.Pack(d)}
}

// withDetail returns the same move with another detail, as its next stage or as the outcome of its start.
func withDetail(move rollout.Move, d detail) rollout.Move {
	move.Detail = rollout.Pack(d)
	return move
}

func (p *planner) changeMove() rollout.Move {
	verb := "Adopt the pending change to "
	if p.Goal.Undo {
		verb = "Undo the change to "
	} else if changesTemplate(p.snap.change) {
		verb = "Change "
	}
	move := preparation(detail{Act: actChange}, verb+p.clusterTarget().String())
	move.Object = p.clusterTarget().Object()
	return move
}

func (p *planner) handshakeMove(resource string) rollout.Move {
	summaries := map[string]string{
		keyspaces: "Release the change to the keyspaces",
		shards:    "Confirm that every shard has the change",
		cells:     "Confirm that no other cell has a change",
	}
	return preparation(detail{Act: actHandshake, Name: resource, Generation: p.snap.generation}, summaries[resource])
}

func (p *planner) shardMove(d detail, summary string) rollout.Move {
	return rollout.Move{
		ID: fmt.Sprintf("%s/%s/%s", d.Act, d.Shard, d.UID), Summary: summary, Wave: p.waveOf(d.Shard),
		Claims: []rollout.Claim{shardClaim(d.Shard), {Of: "shards at work", Count: 1, Limit: p.maxShards()}},
		Detail: rollout.Pack(d),
	}
}

func (p *planner) openMove(name shard.Name) rollout.Move {
	verb := "Release the change to"
	if p.Goal.Undo {
		verb = "Take the change back from"
	}
	return p.shardMove(detail{Act: actOpen, Shard: name}, fmt.Sprintf("%s shard %s", verb, name))
}

func (p *planner) replaceMove(name shard.Name, decision shard.Decision) rollout.Move {
	pod := decision.Tablet.Pod
	d := detail{Act: actReplace, Shard: name, Name: pod.Name, UID: pod.UID}
	if decision.Tablet.Type == shard.Primary {
		d.From = decision.Tablet.Alias
	}
	move := p.shardMove(d, fmt.Sprintf("Replace %s in shard %s", pod.Name, name))
	move.Unit = pod.Name
	move.Disrupts = decision.Action == shard.Restart
	move.Lock = rollout.Shared
	move.Object = apps.PodObject(p.snap.tabletPods[pod.Name])
	return move
}

func (p *planner) reparentMove(a assessment, decision shard.Decision) rollout.Move {
	from, to := decision.Tablet, decision.Successor
	d := detail{Act: actReparent, Shard: a.Name, UID: from.Pod.UID, From: from.Alias, To: to.Alias}
	move := p.shardMove(d, fmt.Sprintf("Reparent shard %s from %s to %s", a.Name, from, to))
	move.Disrupts = true
	move.Lock = rollout.Shared
	move.Object = apps.PodObject(p.snap.tabletPods[from.Pod.Name])
	move.Claims = append(move.Claims, reparentClaim(a.Name.Keyspace))
	// An attempt that came to nothing is repeated only after the cooldown.
	move.Timeout = p.Tier.Timeout() + a.rules.Cooldown
	return move
}

func (p *planner) rollMove(c *component) rollout.Move {
	claim := rollout.Claim{Of: "gates and vtctlds", Count: 1, Limit: 1}
	if c.perShard {
		claim = rollout.Claim{Of: "VTOrcs", Count: 1, Limit: p.maxShards()}
	}
	target := c.Target
	return rollout.Move{
		ID: string(actRoll) + "/" + target.Name, Summary: "Roll " + target.String(), Wave: c.wave(), Unit: target.String(),
		Disrupts: true, Claims: []rollout.Claim{claim}, Lock: rollout.Shared, Object: target.Object(),
		Detail: rollout.Pack(detail{Act: actRoll, Name: target.Name}),
	}
}
