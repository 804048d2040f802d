package workflows

import (
	"slices"
	"time"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// checkpoint is the whole state of a rollout. It is carried across continue-as-new, so its JSON is stored data.
type checkpoint struct {
	Owner      rollout.Owner `json:"owner"`
	StartedAt  time.Time     `json:"startedAt"`
	Searchable bool          `json:"searchable,omitempty"`
	program

	Paused   bool `json:"paused,omitempty"`
	Halted   bool `json:"halted,omitempty"`
	Aborting bool `json:"aborting,omitempty"`
	// Back is set while the rollout goes backwards.
	Back *retreat `json:"back,omitempty"`
	// Why says who paused, aborted or turned the rollout, and for what reason.
	Why      string            `json:"why,omitempty"`
	Failures []rollout.Failure `json:"failures,omitempty"`

	// Bars has the revisions that had halted when their plan was superseded.
	Bars rollout.Bars `json:"bars,omitempty"`

	// Legs numbers the children.
	Legs     int                     `json:"legs,omitempty"`
	Changed  bool                    `json:"changed,omitempty"`
	Controls []rollout.ControlRecord `json:"controls,omitempty"`
	Events   []rollout.Event         `json:"events,omitempty"`
	Skipped  []string                `json:"skipped,omitempty"`
	Left     []string                `json:"left,omitempty"`
	Outbox   []rollout.NotifyRequest `json:"outbox,omitempty"`
}

func (c *checkpoint) clone() (checkpoint, error) { return rollout.Unpack[checkpoint](rollout.Pack(c)) }

// program is a plan and how far it has come. --replace puts another in its place.
type program struct {
	Plan   plan.Plan     `json:"plan"`
	Digest string        `json:"digest"`
	Route  rollout.Route `json:"route"`
	Began  time.Time     `json:"began"`
	// Size is that of the plan in bytes, or of a superseded one that was larger.
	Size int `json:"size,omitempty"`
	// Former holds the tiers of superseded plans, for a rollback.
	Former   []plan.Tier `json:"former,omitempty"`
	Clusters clusterRuns `json:"clusters"`
	Problems []string    `json:"problems,omitempty"`
	Warnings []string    `json:"warnings,omitempty"`

	Step  int     `json:"step"`
	Stage stage   `json:"stage,omitempty"`
	Hold  holdRun `json:"hold,omitzero"`
	// Granted lists the approvals that have been given, on time or ahead of it, other than those that repeat.
	Granted []grant `json:"granted,omitempty"`
}

// stage is how far the current step has come.
type stage string

const (
	stageBefore  stage = ""
	stageRolling stage = "rolling"
	stageAfter   stage = "after"
	stageEnding  stage = "ending"
)

// retreat is a rollback in progress.
type retreat struct {
	// ToStep is the step whose state is the goal, or beforeAll.
	ToStep int `json:"toStep"`
}

const beforeAll = -1

type grant struct {
	Approval string `json:"approval"`
	// Cluster is empty for a step's approval.
	Cluster string `json:"cluster,omitempty"`
}

type clusterRun struct {
	Cluster rollout.Cluster `json:"cluster"`
	// Step is the first step that reaches the cluster, or beforeAll if only a superseded plan did.
	Step    int  `json:"step"`
	Checked bool `json:"checked,omitempty"`
	// Locked says that the rollout may hold locks in the cluster.
	Locked  bool `json:"locked,omitempty"`
	Skipped bool `json:"skipped,omitempty"`
	hindsight
	// RolledAt is when the last leg in the cluster ended.
	RolledAt time.Time `json:"rolledAt,omitzero"`
	// Former are the tiers that superseded plans touched, oldest first.
	Former []*tierRun `json:"former,omitempty"`
	Tiers  []*tierRun `json:"tiers,omitempty"`
}

// all lists the cluster's tiers in the order in which they were begun.
func (c *clusterRun) all() []*tierRun { return slices.Concat(c.Former, c.Tiers) }

type tierRun struct {
	// Index points into the plan's tiers, or if Former, into those of superseded plans.
	Index  int           `json:"index"`
	Former bool          `json:"former,omitempty"`
	Phase  rollout.Phase `json:"phase"`
	Goal   rollout.Goal  `json:"goal,omitzero"`
	// Revision is the one that the preflight saw, and Unneeded says that it was running already.
	Revision string `json:"revision,omitempty"`
	Unneeded bool   `json:"unneeded,omitempty"`
	// Unmade is how many objects the preflight found the tier had yet to change.
	Unmade int `json:"unmade,omitempty"`
	// Reached says that the cluster is at the goal. Holds may still be due.
	Reached bool           `json:"reached,omitempty"`
	Cursor  rollout.Cursor `json:"cursor,omitzero"`
	// Due lists the points whose holds come before the next leg, and Hold is the progress at the first.
	Due  []rollout.Point `json:"due,omitempty"`
	Hold holdRun         `json:"hold,omitzero"`
	// Irreversible says why the tier kind can't undo the tier.
	Irreversible string `json:"irreversible,omitempty"`
	// Inherits says that the tier answers for what a superseded plan changed in it, since that is its goal too.
	Inherits bool `json:"inherits,omitempty"`
	// Marked says that the tier has had a leg since it was last cleaned up.
	Marked bool `json:"marked,omitempty"`
	// Withdrawal is set once the present halt has dealt with the tier's canary.
	Withdrawal *withdrawal `json:"withdrawal,omitempty"`
	// Carrying names the targets that carried the change at the last cleanup.
	Carrying []string           `json:"carrying,omitempty"`
	View     rollout.TierStatus `json:"view,omitzero"`

	// leg is the open child, if any.
	leg *openLeg
	// skipping holds units that were skipped while the child had the cursor.
	skipping []string
	// unsynced says that the preflight found the tier without the images that it expects.
	unsynced bool
	// renewing says that a tier of a renewal has taken on this one's marks.
	renewing bool
}

func (p *program) spec(t *tierRun) plan.Tier {
	if t.Former {
		return p.Former[t.Index]
	}
	return p.Plan.Tiers[t.Index]
}

func (p *program) specs(c *clusterRun) []plan.Tier {
	specs := make([]plan.Tier, len(c.Tiers))
	for i, t := range c.Tiers {
		specs[i] = p.spec(t)
	}
	return specs
}

func (p *program) cluster(name string) *clusterRun {
	for _, c := range p.Clusters {
		if c.Cluster.Name == name {
			return c
		}
	}
	return nil
}

func (p *program) clustersWhere(wanted func(*clusterRun) bool) []*clusterRun {
	return slices.DeleteFunc(slices.Clone(p.Clusters), func(c *clusterRun) bool { return !wanted(c) })
}

// reached lists the clusters that the steps so far have reached, less those that are skipped.
func (p *program) reached() []*clusterRun {
	return p.clustersWhere(func(c *clusterRun) bool { return c.Step != beforeAll && c.Step <= p.Step && !c.Skipped })
}

func (p *program) eachTier(visit func(*clusterRun, *tierRun)) {
	for _, c := range p.Clusters {
		for _, t := range c.Former {
			visit(c, t)
		}
		for _, t := range c.Tiers {
			visit(c, t)
		}
	}
}
