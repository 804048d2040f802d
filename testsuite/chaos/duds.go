package chaos

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	// dudTimeout is the progressTimeout of a plan whose new machines don't work.
	dudTimeout = 6 * time.Second
	// maxTimeouts is how often such a plan may time out on something else, as it can under faults or on a busy machine.
	maxTimeouts = 8
)

// A dud is what is wrong with every new machine.
type dud struct {
	name string
	// flaw is zero if no machine joins.
	flaw clouds.Flaw
	// cause is what the halt must say.
	cause string
	// resumes is how often the operator tries again after that halt, before it aborts.
	resumes int

	timeouts int
}

func drawDud(d dice, p provider) *dud {
	duds := []dud{
		{name: "never turn Ready", flaw: clouds.NeverReady, cause: "is not ready"},
		{name: "keep a taint", flaw: clouds.KeepsTaint, cause: "has the taint " + clouds.StartupTaint},
		{name: "have a dead agent", flaw: clouds.DeadAgent, cause: "lacks its agent"},
		{name: "never join", cause: outOfCapacity},
	}
	if p == inPlace {
		duds[0].cause = "reboot to take effect"
		duds = duds[:3]
	}
	drawn := oneOf(d, duds...)
	drawn.resumes = d.IntN(2)
	return &drawn
}

func (d *dud) spoil(cloud clouds.Cloud) {
	if d.flaw == 0 {
		cloud.Break(outOfCapacity)
	}
	cloud.Spoil(d.flaw)
}

// answerHalt aborts after a halt that names the cause. That is the only way in which the rollout may end.
func (d *dud) answerHalt(r *run, status rollout.Status) bool {
	namesCause := strings.Contains(string(rollout.Pack(status.Failures)), d.cause)
	timedOut := !slices.ContainsFunc(status.Failures, func(f rollout.Failure) bool { return !f.TimedOut })
	switch {
	case slices.Contains(r.endings, rollout.Aborted):
		linger(r.t.Context(), glance)
	case namesCause && d.resumes == 0:
		r.note("halt", string(rollout.Pack(status.Failures)))
		r.turn(rollout.Abort, rollout.Aborted, false)
	case namesCause:
		d.resumes--
		r.resumeAfter(status)
	case timedOut && d.timeouts < maxTimeouts:
		d.timeouts++
		r.awaitScheduler()
		r.resumeAfter(status)
	default:
		return false
	}
	return true
}

// awaitScheduler waits until the scheduler has placed or refused every pod of the run. Its watch backs off further with each restart
// of the API server, so it can miss new pods for longer than all of a dud's timeouts together.
func (r *run) awaitScheduler() {
	isUnseen := func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == "" && len(pod.Status.Conditions) == 0 && !sandbox.IsTerminating(pod)
	}
	r.persist(func(ctx context.Context) error {
		unseen, err := r.Cluster.Pods(ctx, r.Namespace, "", isUnseen)
		if len(unseen) > 0 {
			return fmt.Errorf("the scheduler has not looked at pod %s", unseen[0].Name)
		}
		return err
	})
}

// A stake is what a rollout may give up to find out whether new machines work: so many nodes in each of so many pools.
type stake struct{ nodes, pools int }

// sparesHealthyNodes holds if no more of the first nodes than a stake were ever cordoned or removed.
func sparesHealthyNodes(allowed stake) referee.Rule {
	return referee.Rule{Name: "no healthy node is given up for one that doesn't work", Judge: func(t referee.Timeline) (string, error) {
		first, givenUp := t.First(), map[string][]string{}
		for event, state := range t.Replay() {
			name, pool := event.Object.GetName(), event.Object.GetLabels()[clouds.PoolLabel]
			if event.Resource != "nodes" || first.Node(name) == nil || slices.Contains(givenUp[pool], name) {
				continue
			}
			if node := state.Node(name); node != nil && !node.Spec.Unschedulable {
				continue
			}
			givenUp[pool] = append(givenUp[pool], name)
			if len(givenUp[pool]) > allowed.nodes || len(givenUp) > allowed.pools {
				return "", fmt.Errorf("at %d, %v had been given up", event.Moment, givenUp)
			}
		}
		return fmt.Sprint("given up: ", givenUp), nil
	}}
}
