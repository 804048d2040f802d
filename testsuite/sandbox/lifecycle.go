package sandbox

import (
	"cmp"
	"context"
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

	admitted time.Time
	// since is when the pod began to start: at admission, or when its node last booted.
	since    time.Time
	boots    int
	reboots  int32
	stopping time.Time
	// started is the state that the script gave the pod when it started.
	started   *podState
	container *Container
	reported  podState
	readyFlip time.Time
	removed   bool
}

// sync takes one pod a step further.
func (a *agent) sync(ctx context.Context, key string) error {
	cached, exists, err := a.pods.GetByKey(key)
	if err != nil {
		return err
	}
	pod, _ := cached.(*corev1.Pod)
	l := a.life(key)
	if l != nil && (!exists || l.uid != pod.UID) {
		a.forget(key, l)
		l = nil
	}
	if !exists {
		return nil
	}
	if l == nil {
		l = a.admit(key, pod)
	}
	o := a.orders(pod)
	if o.boots != l.boots {
		l.container.stop()
		l.boots, l.since, l.started = o.boots, time.Now(), nil
		l.reboots++
	}
	switch {
	case l.removed:
		return nil
	case o.gone:
		return a.remove(ctx, pod)
	case o.down:
		return a.report(ctx, pod, l, l.reported.notReady())
	case pod.DeletionTimestamp != nil:
		return a.terminate(ctx, key, pod, l, o)
	case finished(pod):
		l.container.stop()
		return nil
	default:
		return a.report(ctx, pod, l, a.run(ctx, key, pod, l, o))
	}
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// due reports whether a moment has come, and if not, has the pod looked at again then.
func (a *agent) due(key string, moment time.Time) bool {
	left := time.Until(moment)
	if left > 0 {
		a.queue.AddAfter(key, left)
	}
	return left <= 0
}

func (a *agent) run(ctx context.Context, key string, pod *corev1.Pod, l *life, o orders) podState {
	if l.started == nil {
		held := o.script.HoldStart && !o.mayStart
		// After a reboot the old container may still hold the pod's ports.
		if held || !l.container.exited() || !a.due(key, l.since.Add(o.script.Start.draw(a.seed, "start "+pod.Name))) {
			return podState{outcome: creating}
		}
		a.begin(ctx, key, pod, l, o)
	}
	state := *l.started
	if l.container != nil {
		state = l.container.state(state.container)
	}
	if o.outcome != "" {
		state.outcome, state.exitCode = o.outcome, cmp.Or(state.exitCode, 1)
	}
	state.restarts += l.reboots
	state.ready = state.outcome == Ready
	return state
}

func (a *agent) begin(ctx context.Context, key string, pod *corev1.Pod, l *life, o orders) {
	usual := Ready
	if pod.Spec.RestartPolicy != corev1.RestartPolicyAlways {
		usual = Succeed
	}
	l.started = &podState{
		outcome: cmp.Or(o.script.Outcome, usual), container: o.container, exitCode: cmp.Or(o.script.ExitCode, 1),
	}
	l.container = nil
	if o.script.Runtime != nil {
		l.container = a.launch(ctx, key, pod, l, o.script.Runtime)
	}
	_, _ = l.log.Write([]byte(cmp.Or(o.script.Log, usualLog(l.started.outcome, o.script.Runtime))))
}

func usualLog(outcome Outcome, runtime Runtime) string {
	switch {
	case runtime != nil:
		return ""
	case outcome == CrashLoop || outcome == Fail:
		return "starting\nfatal: cannot open the data directory\n"
	default:
		return "starting\n"
	}
}

func (a *agent) terminate(ctx context.Context, key string, pod *corev1.Pod, l *life, o orders) error {
	if l.stopping.IsZero() {
		l.stopping = time.Now()
	}
	held := o.script.HoldStop && !o.mayStop
	mayEnd := finished(pod) || !held && a.due(key, l.stopping.Add(o.script.Stop.draw(a.seed, "stop "+pod.Name)))
	if mayEnd {
		l.container.stop()
	}
	if !mayEnd || !l.container.exited() {
		if o.script.ReadyWhileTerminating {
			return nil
		}
		return a.report(ctx, pod, l, l.reported.notReady())
	}
	// The Job controller keeps its finalizer on a pod until the pod has finished.
	if len(pod.Finalizers) > 0 && !finished(pod) {
		if err := a.report(ctx, pod, l, podState{outcome: Fail, container: o.container, exitCode: 143}); err != nil {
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
