package sandbox

import (
	"context"
	"io"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A life is what the agent remembers of one pod. Only the worker that holds the pod's key changes it; uid, ip and
// log are fixed, and the kubelet server reads them.
type life struct {
	uid types.UID
	ip  string
	log *logBuffer
	// exec is set by the pod's Runtime.
	exec atomic.Pointer[Exec]

	admitted time.Time
	// since is when the pod began to start: at admission, or when its node last booted.
	since time.Time
	// machine is the pod's node as it was at the last step.
	machine  machine
	stopping time.Time
	// script is the one that the pod has started under.
	script          Script
	container       *Container
	state, reported podState
	readyFlip       time.Time
	// warned lists the stages that have had their event.
	warned  []stage
	removed bool
}

// sync takes one pod a step further.
func (a *agent) sync(ctx context.Context, key string) error {
	cached, exists, err := a.pods.GetByKey(key)
	if err != nil {
		return err
	}
	pod, _ := cached.(*corev1.Pod)
	l := a.life(key)
	isSamePod := l != nil && exists && l.uid == pod.UID
	if l != nil && !isSamePod {
		a.forget(key, l)
		l = nil
	}
	if !exists || a.isCeded(pod.Spec.NodeName) {
		return nil
	}
	if l == nil {
		l = a.admit(key, pod)
	}
	o := a.orders(pod)
	l.follow(pod, o)
	switch {
	case l.removed:
		return nil
	case o.gone:
		return a.remove(ctx, pod)
	case o.down && l.state.stage == unseen:
		return nil
	case o.down:
		lost := l.reported
		lost.unreachable = true
		return a.report(ctx, pod, l, lost)
	case pod.DeletionTimestamp != nil:
		return a.terminate(ctx, key, pod, l, o)
	case HasEnded(pod):
		l.container.stop()
		return nil
	default:
		return a.run(ctx, key, pod, l, o)
	}
}

// follow applies what has happened to the pod's node since the last step.
func (l *life) follow(pod *corev1.Pod, o orders) {
	switch {
	case o.boots != l.machine.boots:
		l.container.stop()
		l.since = time.Now()
		l.state = l.state.afterReboot(l.since)
	case o.kubelets != l.machine.kubelets:
		l.state = l.state.afterKubeletRestart(hasProbe(pod), time.Now())
	}
	l.machine = o.machine
	if l.state.isStarting() {
		l.script, l.state.container = o.script, o.container
	}
}

func (s podState) isStarting() bool { return s.stage <= initialized || s.stage == rebooted }

func hasProbe(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.ReadinessProbe != nil })
}

// due reports whether a moment has come, and if not, has the pod looked at again then.
func (a *agent) due(key string, moment time.Time) bool {
	left := time.Until(moment)
	if left > 0 {
		a.queue.AddAfter(key, left)
	}
	return left <= 0
}

// run takes a step only once the last one has been reported.
func (a *agent) run(ctx context.Context, key string, pod *corev1.Pod, l *life, o orders) error {
	if l.state.stage == unseen || l.state == l.reported {
		a.step(ctx, key, pod, l, o)
	}
	if l.state == l.reported {
		return nil
	}
	if err := a.report(ctx, pod, l, l.state); err != nil {
		return err
	}
	a.queue.Add(key)
	return nil
}

func (a *agent) step(ctx context.Context, key string, pod *corev1.Pod, l *life, o orders) {
	held := o.script.HoldStart && !o.mayStart
	c := circumstances{
		now: time.Now(), script: l.script, order: o.outcome, blip: o.blips > 0, process: l.container.state(),
		policy: pod.Spec.RestartPolicy, hasProbe: hasProbe(pod), hasInitial: len(pod.Spec.InitContainers) > 0,
	}
	before := l.state
	c.mayStart = before.isStarting() && !held && a.due(key, l.since.Add(o.script.Start.draw(a.seed, "start "+pod.Name)))
	var again time.Time
	if l.state, again = c.next(before); !again.IsZero() {
		a.queue.AddAfter(key, time.Until(again))
	}
	l.writeLog(before)
	switch {
	case l.state.stage != running:
		l.container.stop()
	case before.stage != running && l.script.Runtime != nil:
		l.container = a.launch(ctx, key, pod, l)
	}
}

// writeLog logs what the container would have in the step from an earlier state.
func (l *life) writeLog(before podState) {
	hasStarted := before.isStarting() && !l.state.isStarting()
	hasFirstFailed := before.crashes == 0 && l.state.crashes == 1 && l.state.exit.reason == "Error"
	isUsual := l.script.Log == "" && l.script.Runtime == nil
	if hasStarted {
		_, _ = io.WriteString(l.log, l.script.Log)
	}
	if hasStarted && isUsual {
		_, _ = io.WriteString(l.log, "starting\n")
	}
	if hasFirstFailed && isUsual {
		_, _ = io.WriteString(l.log, "fatal: cannot open the data directory\n")
	}
}

func (a *agent) terminate(ctx context.Context, key string, pod *corev1.Pod, l *life, o orders) error {
	if l.stopping.IsZero() {
		l.stopping = time.Now()
	}
	held := o.script.HoldStop && !o.mayStop
	mayEnd := HasEnded(pod)
	if !mayEnd && !held {
		mayEnd = a.due(key, l.stopping.Add(o.script.Stop.draw(a.seed, "stop "+pod.Name)))
	}
	if mayEnd {
		l.container.stop()
	}
	hasStopped := mayEnd && !l.container.state().alive
	if !HasEnded(pod) && l.state.stage != unseen {
		// A probe may also fail in the instant between a container's exit and the kubelet's next look.
		probedAfterExit := hasStopped && hasProbe(pod)
		l.state = l.state.stopping(o.script.UnreadyWhileTerminating || probedAfterExit)
		if err := a.report(ctx, pod, l, l.state); err != nil {
			return err
		}
	}
	if !hasStopped {
		return nil
	}
	// A kubelet gives every pod a final phase before it lets the pod go.
	if !HasEnded(pod) {
		l.state = l.state.stopped(time.Now())
		if err := a.report(ctx, pod, l, l.state); err != nil {
			return err
		}
	}
	err := a.remove(ctx, pod)
	l.removed = err == nil
	return err
}

// remove deletes a pod at once. The UID keeps it from hitting a successor of the same name.
func (a *agent) remove(ctx context.Context, pod *corev1.Pod) error {
	err := a.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
	})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
