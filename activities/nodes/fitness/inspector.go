package fitness

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
)

// A Flaw is why a Ready node doesn't work. The zero value is none.
type Flaw struct {
	// Why reads well after the node's name: "has the taint example.com/starting".
	Why string
	// Agent is the pod that Why is about, if there is one.
	Agent *corev1.Pod
	// Hopeless says that waiting won't help.
	Hopeless bool
	// Since is about when the flaw began.
	Since time.Time
	// Recheck is how soon time alone may mend it.
	Recheck time.Duration
}

// An Inspector holds nodes to a standard.
type Inspector struct {
	standard *Standard
	agents   []agent
	now      time.Time
}

// An agent is a DaemonSet of the standard that still exists.
type agent struct {
	name            string
	minReadySeconds int32
	runsOn          func(*corev1.Node) bool
}

// NewInspector returns an inspector. daemonSets are the cluster's, by namespace/name.
func NewInspector(standard *Standard, daemonSets map[string]*appsv1.DaemonSet, now time.Time) Inspector {
	inspector := Inspector{standard: standard, now: now}
	for _, name := range standard.Agents {
		if set := daemonSets[name]; set != nil && set.DeletionTimestamp == nil {
			inspector.agents = append(inspector.agents, agent{name, set.Spec.MinReadySeconds, apps.DaemonRunsOn(set)})
		}
	}
	return inspector
}

// Inspect returns a Ready node's most telling flaw. A dead agent goes before a taint, which that agent may be there to lift.
func (i Inspector) Inspect(sample Sample) Flaw {
	ofAgent := i.agentFlaw(sample)
	if ofAgent.Hopeless {
		return ofAgent
	}
	for _, key := range barringTaints(sample.Node) {
		if !slices.Contains(i.standard.Taints, key) && !i.excused(sample, key) {
			return Flaw{Why: "has the taint " + key + ", which keeps pods off it", Since: readySince(sample), Recheck: ofAgent.Recheck}
		}
	}
	return ofAgent
}

// agentFlaw returns the flaw of a hopeless agent, or else of the first that is not available.
func (i Inspector) agentFlaw(sample Sample) (first Flaw) {
	pods := agentPods(sample.Pods)
	for _, agent := range i.agents {
		if !agent.runsOn(sample.Node) || i.excused(sample, agent.name) {
			continue
		}
		flaw := i.judgeAgent(agent, pods[agent.name], sample)
		if flaw.Hopeless {
			return flaw
		}
		if first.Why == "" {
			first = flaw
		}
	}
	return first
}

func (i Inspector) judgeAgent(agent agent, pod *corev1.Pod, sample Sample) Flaw {
	lacks := "lacks its agent, DaemonSet " + agent.name + ": "
	if pod == nil {
		return Flaw{Why: lacks + "it has no pod there", Since: readySince(sample)}
	}
	if sample.Rebooted && sample.Earlier.unchanged(pod) {
		return Flaw{Why: lacks + "pod " + pod.Name + " has not started since the reboot", Agent: pod, Since: readySince(sample)}
	}
	health := kube.Judge(pod, agent.minReadySeconds, i.now)
	if health.Available {
		return Flaw{}
	}
	why := fmt.Sprintf("%spod %s %s", lacks, pod.Name, cmp.Or(health.Hopeless, health.Why))
	// A DaemonSet replaces a pod that has ended.
	hopeless := health.Hopeless != "" && !kube.Finished(pod) && !sample.Earlier.settling(pod)
	flaw := Flaw{Why: why, Agent: pod, Hopeless: hopeless, Recheck: health.In, Since: kube.ReadinessChangedAt(pod)}
	if health.Serving || pod.DeletionTimestamp != nil {
		flaw.Since = i.now
	}
	return flaw
}

func (i Inspector) excused(sample Sample, taintOrAgent string) bool {
	return slices.Contains(i.standard.Excused[sample.Node.Name], taintOrAgent)
}

func readySince(sample Sample) time.Time {
	return kube.NodeReadiness(sample.Node).LastTransitionTime.Time
}
