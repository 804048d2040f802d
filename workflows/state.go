package workflows

import (
	"time"

	"stagger.dev/stagger/rollout"
)

// rolloutState is all that the parts of a Rollout share: the checkpoint, and what lasts only for one run. Its methods
// neither wait nor issue a command.
type rolloutState struct {
	checkpoint

	// loaded says that the plan has been read. Controls wait for that.
	loaded bool
	// autorolled says that an Autoroll started the rollout.
	autorolled bool
	// cancelled says that somebody has cancelled the workflow, which aborts the rollout.
	cancelled bool
	version   evidenceVersion
	// holdsAwaited counts the holds that are being waited for now.
	holdsAwaited int

	// replacement is a checked plan that waits to supersede the current one.
	replacement *successor
	// renewal is an Autoroll's request, while that is being checked.
	renewal *rollout.Renewal

	// outcome is set when nothing is left but to clean up, and endedAt after that.
	outcome rollout.State
	endedAt time.Time
}

// ending reports whether it is too late for any control.
func (s *rolloutState) ending() bool { return s.Aborting || s.outcome != "" }

// looksBack reports whether the rollout checks the health of what it has changed. A rollback judges no release.
func (s *rolloutState) looksBack() bool { return s.version.enabled && s.Back == nil }

// scope is a part of the rollout: one tier in one cluster, a whole cluster if tier is nil, or all of it if both are.
type scope struct {
	cluster *clusterRun
	tier    *tierRun
}
