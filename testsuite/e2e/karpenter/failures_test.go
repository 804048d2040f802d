//go:build realnodes && linux

package karpenter_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/realkarpenter"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const brokenClass = "no such image"

// A fault is a way in which the replacement of a node fails.
type fault struct {
	flaw clouds.Flaw
	// strike happens after the preflight.
	strike func(*realkarpenter.Site)
	// named is what the halt must say.
	named    string
	onlyJobs bool
	static   bool
}

func breakClass(site *realkarpenter.Site) { site.BreakClass(brokenClass) }

func TestAReplacementThatFailsCostsNoNodeAndNoPod(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]fault{
		"its NodeClass breaks":                   {strike: breakClass, named: brokenClass},
		"its NodeClass breaks under Jobs":        {strike: breakClass, named: brokenClass, onlyJobs: true},
		"its static NodePool's NodeClass breaks": {strike: breakClass, named: brokenClass, static: true},
		"its NodePool is at its limits":          {strike: func(site *realkarpenter.Site) { site.LimitCPUs(4) }, named: "limit"},
		"it never joins":                         {strike: (*realkarpenter.Site).KeepFromJoining, named: "not registered"},
		"it never turns Ready":                   {flaw: clouds.NeverReady, named: "NotReady"},
		"it keeps a startup taint":               {flaw: clouds.KeepsTaint, named: clouds.StartupTaint},
		"its agent is dead":                      {flaw: clouds.DeadAgent, named: "network-agent"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			if fault.static {
				r.staticPool()
			} else {
				r.twoZones(fault.onlyJobs)
			}
			r.site.Publish(fault.flaw)
			r.Worker()
			r.Run("run", "--detach", r.plan("progressTimeout: 20s, before: [{approval: begin}],", ""))
			r.WaitState(r.Name, rollout.Waiting)
			if fault.strike != nil {
				fault.strike(r.site)
			}
			r.Run("approve", r.Name)

			r.haltsOn(fault.named)
			r.requireNothingGivenUp()
			require.Empty(t, r.site.Claims(clouds.VersionLabel+"=2", zone+"="+zoneB), "the second wave has not begun")

			r.Run("abort", r.Name)
			r.ends(rollout.Aborted)
			r.requireClean()
		})
	}
}

func TestANodePoolThatIsNotReadyIsRefused(t *testing.T) {
	r := newRig(t)
	r.twoZones(false)
	r.site.Publish(flawless)
	require.NotContains(t, r.Run("plan", r.plan("", "")).Output(), "launch", "a sound NodePool gets no warning")
	breakClass(r.site)
	refusal := r.Start("plan", r.plan("", "")).RequireExit(2)
	require.Contains(t, strings.Join(strings.Fields(refusal.Output()), " "), brokenClass)
}

// twoZones gives the plan one pool, with a full node in each of two zones.
func (r *rig) twoZones(onlyJobs bool) {
	r.pool(realkarpenter.Pool{Name: "general", Zones: []string{zoneA, zoneB}})
	var workloads []runtime.Object
	for _, name := range []string{zoneA, zoneB} {
		if onlyJobs {
			workloads = append(workloads, r.endlessJob(name, sandbox.InZone(name)))
		} else {
			workloads = append(workloads, r.filling(name, 1, sandbox.InZone(name)))
		}
	}
	r.deploy(2, workloads...)
}

// endlessJob fills a node with pods that never finish, and that may be retried.
func (r *rig) endlessJob(name string, options ...sandbox.Option) *batchv1.Job {
	const image = "batch:1"
	r.Cluster.Script(r.Namespace, image, sandbox.Script{Outcome: sandbox.Ready})
	pod := sandbox.Pod(name, append(options, r.here(), halfANode(), sandbox.Label("app", "web"), sandbox.Image(image))...)
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: batchv1.JobSpec{
		Parallelism: new(int32(2)), BackoffLimit: new(int32(100)),
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
	}}
}

// haltsOn waits until the rollout has halted with a failure that says text. On a busy machine its time may run out before
// Karpenter has got as far as the fault, and it is then resumed.
func (r *rig) haltsOn(text string) {
	r.t.Helper()
	r.WaitStatus(r.Name, func(status rollout.Status) bool {
		require.False(r.t, status.State.Closed(), "the rollout ended as %s: %s %v", status.State, status.Reason, status.Problems)
		if status.State != rollout.Halted {
			return false
		}
		r.t.Logf("halted on %v", status.Failures)
		// The site's name is made of the test's, which must not pass for the cause.
		if strings.Contains(strings.ReplaceAll(fmt.Sprint(status.Failures), r.site.Name, ""), text) {
			return true
		}
		require.True(r.t, status.Failures[0].TimedOut, "the halt does not say %q", text)
		r.requireNothingGivenUp()
		r.Run("resume", r.Name)
		return false
	})
}

func (r *rig) requireNothingGivenUp() {
	r.t.Helper()
	seen := r.seen()
	seen.Require(r.t, referee.DisruptedAtMost(web, 0))
	require.Empty(r.t, cordoned(seen))
	require.Empty(r.t, r.site.Deleted())
	require.Equal(r.t, r.original, r.site.Claims(clouds.VersionLabel+"=1"))
}
