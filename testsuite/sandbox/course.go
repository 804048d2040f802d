package sandbox

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A stage is what a kubelet says of a container.
type stage int

const (
	unseen stage = iota
	creating
	// initializing is for pods with init containers, which take up the script's start time.
	initializing
	initialized
	pullFailed
	pullBackOff
	misconfigured
	running
	exited
	backingOff
	// rebooted is a container that was lost with its node's last boot.
	rebooted
	// done is a container that has exited for good, in a pod whose phase does not say so yet.
	done
	// ended is the last stage, in which the pod has succeeded or failed.
	ended
)

const (
	scriptedBackOff = 50 * time.Millisecond
	runtimeBackOff  = time.Second
	longestBackOff  = 5 * time.Minute
	blindSpell      = 300 * time.Millisecond
)

// An exit is how one run of a container ended. The zero value stands for none.
type exit struct {
	reason, message   string
	code              int32
	started, finished time.Time
}

// A podState is where a pod stands in its course, and all that its status is rendered from.
type podState struct {
	stage stage
	// since is when the stage began.
	since time.Time
	// container is the one that the stage is about. The others run well, and restart only with their node.
	container         string
	ready             bool
	restarts, reboots int32
	// exit is the latest exit, and earlier the one before it.
	exit, earlier exit
	// crashes counts the exits in the pod's life, and setbacks the exits and failed pulls that its kubelet remembers.
	crashes, setbacks int32
	// order is what the test had ordered at the last setback. A new order cuts the back-off short.
	order Outcome
	// blindUntil is when a new kubelet has set up the probe. Until then it calls the container ready.
	blindUntil time.Time
	// unreachable says that the pod's node is down.
	unreachable bool
}

// circumstances are all that decides a pod's next state, apart from its present one.
type circumstances struct {
	now    time.Time
	script Script
	// order is the outcome that SetOutcome has put in place of the script's.
	order Outcome
	blip  bool
	// mayStart says that the script's start time has passed, and that it does not hold the pod.
	mayStart bool
	// process is that of the script's Runtime.
	process              processState
	policy               corev1.RestartPolicy
	hasProbe, hasInitial bool
}

// A fate is what becomes of one run of a container.
type fate struct {
	// outcome is empty if the Runtime decides.
	outcome Outcome
	// lasts is the length of a run that ends.
	lasts time.Duration
	// works says that a run that ends passes its readiness probe until then.
	works bool
}

func (f fate) ends() bool {
	return f.outcome == CrashLoop || f.outcome == OutOfMemory || f.outcome == Succeed || f.outcome == Fail
}

func (c circumstances) fate(s podState) fate {
	script := c.script
	switch {
	case c.order != "":
		return fate{outcome: c.order, lasts: script.RunsFor}
	case s.crashes < script.WarmUpExits:
		return fate{outcome: CrashLoop, lasts: script.RunsFor}
	case script.CrashAfter > 0 && s.crashes == script.WarmUpExits:
		return fate{outcome: cmp.Or(script.Outcome, CrashLoop), lasts: script.CrashAfter, works: true}
	case script.CrashAfter > 0:
		return fate{outcome: cmp.Or(script.Outcome, CrashLoop), lasts: script.RunsFor}
	case script.Runtime != nil:
		return fate{}
	case c.policy != corev1.RestartPolicyAlways:
		return fate{outcome: cmp.Or(script.Outcome, Succeed), lasts: script.RunsFor}
	default:
		return fate{outcome: cmp.Or(script.Outcome, Ready), lasts: script.RunsFor}
	}
}

// next returns the state after one step, and when to ask again if only time is missing for the step. Steps are single,
// so that a busy machine delays the states that a kubelet goes through, and skips none.
func (c circumstances) next(s podState) (podState, time.Time) {
	switch s.stage {
	case unseen:
		return c.enter(s, creating), time.Time{}
	case creating, initializing, initialized, rebooted:
		return c.prepare(s), time.Time{}
	case misconfigured:
		if c.fate(s).outcome != ConfigError {
			return c.start(s), time.Time{}
		}
	case pullFailed:
		return c.enter(s, pullBackOff), time.Time{}
	case running:
		return c.keepRunning(s)
	case exited:
		// A kubelet restarts a container at once after its first exit.
		if s.setbacks > 1 {
			return c.enter(s, backingOff), time.Time{}
		}
		return c.retry(s, 0)
	case backingOff:
		return c.retry(s, doubled(c.firstBackOff(), s.setbacks-2))
	case pullBackOff:
		return c.retry(s, doubled(c.firstBackOff(), s.setbacks-1))
	case done:
		return c.enter(s, ended), time.Time{}
	case ended:
	}
	return s, time.Time{}
}

func (c circumstances) enter(s podState, next stage) podState {
	s.stage, s.since, s.ready = next, c.now, false
	return s
}

func (c circumstances) prepare(s podState) podState {
	switch {
	case s.stage == creating && c.hasInitial:
		return c.enter(s, initializing)
	case !c.mayStart, c.process.alive:
		return s
	case s.stage == initializing:
		return c.enter(s, initialized)
	default:
		return c.start(s)
	}
}

func (c circumstances) start(s podState) podState {
	f := c.fate(s)
	switch f.outcome {
	case ImageNotFound:
		s.setbacks, s.order = s.setbacks+1, c.order
		return c.enter(s, pullFailed)
	case ConfigError:
		return c.enter(s, misconfigured)
	default:
	}
	if s.exit != (exit{}) {
		s.restarts++
	}
	s = c.enter(s, running)
	// A kubelet looks at its containers once a second, so it never sees one running that exits at once.
	if f.ends() && f.lasts == 0 {
		return c.endByScript(s, f)
	}
	// A probe has not run yet, and neither has the Runtime.
	s.ready = !c.hasProbe && c.script.Runtime == nil && c.isReady(f)
	return s
}

func (c circumstances) keepRunning(s podState) (podState, time.Time) {
	if c.now.Before(s.blindUntil) {
		return s, s.blindUntil
	}
	if !s.blindUntil.IsZero() {
		s.blindUntil, s.ready = time.Time{}, false
		return s, time.Time{}
	}
	f := c.fate(s)
	var end time.Time
	if f.ends() {
		end = s.since.Add(f.lasts)
	}
	switch {
	case f.outcome == ImageNotFound, f.outcome == ConfigError:
		return c.start(s), time.Time{}
	case f.ends() && !c.now.Before(end):
		return c.endByScript(s, f), time.Time{}
	case c.process.exited:
		final := c.process.code == 0 && c.policy == corev1.RestartPolicyOnFailure
		return c.end(s, exitWith(c.process.code), final), time.Time{}
	}
	s.ready = c.isReady(f)
	return s, end
}

func (c circumstances) isReady(f fate) bool {
	switch {
	case c.blip, f.outcome == NeverReady:
		return false
	case f.outcome == "", f.works && c.script.Runtime != nil:
		return c.process.ready
	case f.ends():
		// With no probe, a container is Ready whenever it runs.
		return f.works || !c.hasProbe
	default:
		return true
	}
}

func (c circumstances) endByScript(s podState, f fate) podState {
	how := exitWith(cmp.Or(c.script.ExitCode, 1))
	switch f.outcome {
	case OutOfMemory:
		how = exit{reason: "OOMKilled", code: 137}
	case Succeed:
		how = exitWith(0)
	default:
	}
	return c.end(s, how, f.outcome == Succeed || f.outcome == Fail)
}

func (c circumstances) end(s podState, how exit, final bool) podState {
	s = s.withExit(how, c.now)
	s.crashes, s.setbacks, s.order = s.crashes+1, s.setbacks+1, c.order
	if final || c.policy == corev1.RestartPolicyNever {
		return c.enter(s, done)
	}
	return c.enter(s, exited)
}

func (c circumstances) retry(s podState, backOff time.Duration) (podState, time.Time) {
	if due := s.since.Add(backOff); c.order == s.order && c.now.Before(due) {
		return s, due
	}
	// The last run may still hold the pod's ports.
	if c.process.alive {
		return s, time.Time{}
	}
	return c.start(s), time.Time{}
}

func (c circumstances) firstBackOff() time.Duration {
	if c.script.Runtime != nil {
		return cmp.Or(c.script.BackOff, runtimeBackOff)
	}
	return cmp.Or(c.script.BackOff, scriptedBackOff)
}

func doubled(first time.Duration, times int32) time.Duration {
	return min(first<<min(max(times, 0), 20), longestBackOff)
}

func exitWith(code int32) exit {
	if code == 0 {
		return exit{reason: "Completed"}
	}
	return exit{reason: "Error", code: code}
}

func (s podState) withExit(how exit, now time.Time) podState {
	how.started, how.finished = s.since, now
	s.exit, s.earlier = how, s.exit
	return s
}

// afterKubeletRestart is what a new kubelet makes of a pod: it remembers no back-off, and no result of a probe.
func (s podState) afterKubeletRestart(hasProbe bool, now time.Time) podState {
	s.setbacks = 0
	goesBlind := hasProbe || !s.ready
	if s.stage == running && goesBlind {
		s.ready, s.blindUntil = true, now.Add(blindSpell)
	}
	if s.stage == backingOff {
		s.stage = exited
	}
	return s
}

// afterReboot is what a kubelet makes of a pod whose containers it finds dead.
func (s podState) afterReboot(now time.Time) podState {
	switch s.stage {
	case unseen, done, ended:
		return s
	case running:
		s = s.withExit(exit{reason: "Unknown", code: 255}, now)
		s.stage, s.reboots = rebooted, s.reboots+1
	case exited, backingOff, rebooted:
		s.stage = rebooted
	default:
		s.stage = creating
	}
	s.since, s.ready, s.setbacks = now, false, 0
	return s
}

// stopping is the state of a pod that has been deleted. A kubelet no longer says why a container did not start.
func (s podState) stopping(probeFails bool) podState {
	s.ready = s.ready && !probeFails
	if s.stage == pullFailed || s.stage == pullBackOff || s.stage == misconfigured {
		s.stage = initialized
	}
	return s
}

// stopped is the last state of a pod that has been deleted.
func (s podState) stopped(now time.Time) podState {
	switch {
	case s.stage == running:
		s = s.withExit(exitWith(143), now)
	case s.exit == exit{}:
		s.exit = exit{reason: "ContainerStatusUnknown", code: 137, message: "The container could not be located when the pod was terminated"}
	}
	s.stage, s.ready = ended, false
	return s
}
