package vitess

import (
	"fmt"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// act is what a move does. Its values are stored in workflow histories.
type act string

const (
	// actChange writes the change to a VitessCluster.
	actChange act = "change"
	// actHandshake releases keyspaces or shards, to learn that the operator has passed a change on to them.
	actHandshake act = "handshake"
	// actHold pauses the gates' Deployments.
	actHold act = "hold"
	// actOpen hands the change to a shard.
	actOpen    act = "open"
	actReplace act = "replace"
	// actWithdraw is the stage of actReplace that takes a pod's release back.
	actWithdraw act = "withdraw"
	// actProlong is the stage of actReplace that only moves its timeout, while the tablet restores from a backup.
	actProlong act = "prolong"
	// actReinstate is the stage of actReplace that makes a restarted primary writable.
	actReinstate act = "reinstate"
	actReparent  act = "reparent"
	// actMend is the stage of actReparent that finishes an interrupted one.
	actMend act = "mend"
	// actRoll has Kubernetes roll a Deployment.
	actRoll act = "roll"
)

// detail is the kind's own account of a move.
type detail struct {
	Act   act        `json:"act"`
	Shard shard.Name `json:"shard,omitzero"`
	// Name is that of a pod or a Deployment, or the resource of a handshake.
	Name string `json:"name,omitempty"`
	UID  string `json:"uid,omitempty"`
	// From and To are the aliases of a reparent, and From that of a primary that is replaced with none. Answered says that
	// vtctld reported it complete.
	From     string `json:"from,omitempty"`
	To       string `json:"to,omitempty"`
	Answered bool   `json:"answered,omitempty"`
	// Attempt counts the stages of a reparent after its first.
	Attempt int `json:"attempt,omitempty"`
	// Generation is the VitessCluster's when a handshake began.
	Generation int64 `json:"generation,omitempty"`
}

// memo is what surveys tell their successors.
type memo struct {
	// Begun says that there has been something to roll.
	Begun bool `json:"begun,omitempty"`
	// First is the shard of the first wave.
	First shard.Name `json:"first,omitzero"`
	// Handshakes has, by resource, the generation of the VitessCluster that is known to have reached it.
	Handshakes map[string]int64 `json:"handshakes,omitempty"`
}

func shardClaim(name shard.Name) rollout.Claim {
	return rollout.Claim{Of: "shard " + name.String(), Count: 1, Limit: 1}
}

// reparentClaim exists because a gate's buffer ends early, or late, when two shards of a keyspace fail over at once.
func reparentClaim(keyspace string) rollout.Claim {
	return rollout.Claim{Of: "reparents in keyspace " + keyspace, Count: 1, Limit: 1}
}

func preparation(d detail, summary string) rollout.Move {
	return rollout.Move{ID: string(d.Act) + "/" + d.Name, Summary: summary, Detail: rollout.Pack(d)}
}

func (s *surveyor) shardMove(d detail, format string, args ...any) rollout.Move {
	return rollout.Move{
		ID: fmt.Sprintf("%s/%s/%s", d.Act, d.Shard, d.UID), Summary: fmt.Sprintf(format, args...), Wave: s.waveOf(d.Shard),
		Claims: []rollout.Claim{shardClaim(d.Shard), {Of: "shards at work", Count: 1, Limit: s.maxShards()}},
		Detail: rollout.Pack(d),
	}
}

func (s *surveyor) openMove(g *group) rollout.Move {
	verb := "Release the change to"
	if s.Goal.Undo {
		verb = "Take the change back from"
	}
	return s.shardMove(detail{Act: actOpen, Shard: g.name}, "%s shard %s", verb, g.name)
}

func (s *surveyor) replaceMove(name shard.Name, decision shard.Decision) rollout.Move {
	pod := decision.Tablet.Pod
	d := detail{Act: actReplace, Shard: name, Name: pod.Name, UID: pod.UID}
	if decision.Tablet.Type == shard.Primary {
		d.From = decision.Tablet.Alias
	}
	move := s.shardMove(d, "Replace %s in shard %s", pod.Name, name)
	move.Unit, move.Disrupts, move.Lock = pod.Name, decision.Action == shard.Restart, rollout.Shared
	move.Object = apps.PodObject(s.in.tabletPods[pod.Name])
	return move
}

func (s *surveyor) reparentMove(a assessment, decision shard.Decision) rollout.Move {
	from, to := decision.Tablet, decision.Successor
	move := s.shardMove(detail{Act: actReparent, Shard: a.Name, UID: from.Pod.UID, From: from.Alias, To: to.Alias},
		"Reparent shard %s from %s to %s", a.Name, from, to)
	move.Disrupts, move.Lock, move.Object = true, rollout.Shared, apps.PodObject(s.in.tabletPods[from.Pod.Name])
	move.Claims = append(move.Claims, reparentClaim(a.Name.Keyspace))
	// An attempt that came to nothing is repeated only after the cooldown.
	move.Timeout = s.Tier.Timeout() + a.rules.Cooldown
	return move
}

func (s *surveyor) rollMove(service *service) rollout.Move {
	claim := rollout.Claim{Of: "gates and vtctlds", Count: 1, Limit: 1}
	if service.perShard {
		claim = rollout.Claim{Of: "VTOrcs", Count: 1, Limit: s.maxShards()}
	}
	target := service.Target
	return rollout.Move{
		ID: string(actRoll) + "/" + target.Name, Summary: "Roll " + target.String(), Wave: service.wave(), Unit: target.String(),
		Disrupts: true, Claims: []rollout.Claim{claim}, Lock: rollout.Shared, Object: target.Object(),
		Detail: rollout.Pack(detail{Act: actRoll, Name: target.Name}),
	}
}

func stage(move rollout.Move, d detail) *rollout.Move {
	move.Detail = rollout.Pack(d)
	return &move
}
