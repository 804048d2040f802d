package workflows

import (
	"errors"
	"time"

	"stagger.dev/stagger/rollout"
)

// clusterHealth is what a rollout knows of the health of what it has changed in one cluster.
type clusterHealth struct {
	// Doubted says that the cluster has yet to be seen healthy. Once it is at rest, the whole rollout waits for that.
	Doubted bool `json:"doubted,omitempty"`
	// Ailing says what was last found down, worded to follow "waits for", and AilingTier names its tier. Both are empty once
	// all has been seen healthy.
	Ailing     string `json:"ailing,omitempty"`
	AilingTier string `json:"ailingTier,omitempty"`

	// confirming says that the cluster's own roll is looking back, so that it needs no watch.
	confirming bool
	// holdEnded says that a hold has ended since the last confirmation.
	holdEnded bool
	// unserved is how long a confirmation has waited for the cluster's worker.
	unserved time.Duration
}

func (h *clusterHealth) ailing() bool { return h.Ailing != "" }

func (h *clusterHealth) needsConfirming() bool { return h.Doubted || h.ailing() }

func (h *clusterHealth) forgetAilment() { h.Ailing, h.AilingTier = "", "" }

// answerOf turns the error of a look back into its answer. A missing worker is no evidence either way, so a watch has
// nothing to report, and a confirmation waits up to the timeout.
func (h *clusterHealth) answerOf(found rollout.LookedBack, err error, confirming bool, timeout time.Duration) rollout.LookedBack {
	noWorker := errors.Is(err, errUnserved)
	if noWorker && confirming {
		return h.waitForWorker("a worker: "+err.Error(), timeout)
	}
	h.unserved = 0
	switch {
	case noWorker:
		return rollout.LookedBack{}
	case err != nil:
		return rollout.LookedBack{Failure: &rollout.Failure{Cause: err.Error()}}
	}
	return found
}

func (h *clusterHealth) waitForWorker(waitsFor string, timeout time.Duration) rollout.LookedBack {
	h.unserved += queueTimeout
	if h.unserved < timeout {
		return rollout.LookedBack{WaitsFor: waitsFor}
	}
	h.unserved = 0
	return rollout.LookedBack{Failure: rollout.TimedOutWaiting(timeout, waitsFor)}
}

// othersAreHealthy reports whether no cluster at rest but the given one is doubted, and only a few are ailing.
func othersAreHealthy(clusters []*clusterRun, own *clusterRun) bool {
	watched, ailing := 0, 0
	for _, cluster := range clusters {
		if cluster == own || !cluster.canLookBack() {
			continue
		}
		if cluster.Doubted {
			return false
		}
		watched++
		if cluster.ailing() {
			ailing++
		}
	}
	return rollout.Few(ailing, watched)
}

// lookBackWait says what the look back waits for in a tier, or "" if it is not waiting there now.
func lookBackWait(state *rolloutState, at scope) string {
	cluster := at.cluster
	lookingBack := state.looksBack() && !state.Paused && !state.Halted && !state.ending()
	if !cluster.ailing() || !lookingBack || !cluster.canLookBack() {
		return ""
	}
	if at.tier.Former || state.spec(at.tier).Name != cluster.AilingTier {
		return ""
	}
	return cluster.Ailing
}
