package clusterapi

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/nodes/pool"
)

// Cluster API runs hooks and follows rules in its own drain, which begins when the Machine is deleted. Stagger has emptied the
// node by then, so this file refuses a pool in which one of them would have had a say.

const (
	preDrainHookPrefix = "pre-drain.delete.hook.machine.cluster.x-k8s.io"
	drainLabel         = "cluster.x-k8s.io/drain"
)

type drainRule struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Drain struct {
			Behavior string `json:"behavior"`
			Order    int    `json:"order"`
		} `json:"drain"`
		Machines []machineSelector `json:"machines"`
		Pods     []podSelector     `json:"pods"`
	} `json:"spec"`
}

type machineSelector struct {
	Selector        metav1.LabelSelector `json:"selector"`
	ClusterSelector metav1.LabelSelector `json:"clusterSelector"`
}

type podSelector struct {
	Selector          metav1.LabelSelector `json:"selector"`
	NamespaceSelector metav1.LabelSelector `json:"namespaceSelector"`
}

// drainRefusal says which hook or rule the drain of the due machines would bypass, or returns "".
func drainRefusal(ctx context.Context, management *kube.Cluster, scope pool.Scope, s state, due []dueMachine) (string, error) {
	due = slices.DeleteFunc(slices.Clone(due), func(m dueMachine) bool { return m.node == nil })
	if refusal := hookRefusal(due); refusal != "" && !scope.Pool.ClusterAPI.IgnorePreDrainHooks {
		return refusal, nil
	}
	if len(due) == 0 || scope.Pool.ClusterAPI.IgnoreDrainRules {
		return "", nil
	}
	rules, err := readDrainRules(ctx, management, s)
	if len(rules) == 0 {
		return "", err
	}
	for _, m := range due {
		pods, err := scope.Cluster.Pods("").OnNode(ctx, m.node.Name)
		if err != nil {
			return "", err
		}
		if refusal := ruleRefusal(rulesOf(m.machine, s.cluster, rules), pods); refusal != "" {
			return refusal, nil
		}
	}
	return "", nil
}

func hookRefusal(due []dueMachine) string {
	for _, m := range due {
		for _, key := range slices.Sorted(maps.Keys(m.Metadata.Annotations)) {
			if strings.HasPrefix(key, preDrainHookPrefix) {
				return fmt.Sprintf("Machine %s has the hook %s, which would run only after Stagger's drain; "+
					"remove it, or set clusterAPI.ignorePreDrainHooks if it may run that late", m.Metadata.Name, key)
			}
		}
	}
	return ""
}

// rulesOf returns the rules that select a machine.
func rulesOf(m machine, owner cluster, rules []drainRule) []drainRule {
	selects := func(s machineSelector) bool {
		return matches(s.Selector, m.Metadata.Labels) && matches(s.ClusterSelector, owner.Metadata.Labels)
	}
	return slices.DeleteFunc(slices.Clone(rules), func(rule drainRule) bool {
		return len(rule.Spec.Machines) > 0 && !slices.ContainsFunc(rule.Spec.Machines, selects)
	})
}

// ruleRefusal names a pod of one node that a rule keeps from a plain eviction, or returns "".
func ruleRefusal(rules []drainRule, pods []*corev1.Pod) string {
	for _, pod := range pods {
		rule := specialRule(rules, pod)
		if rule == nil {
			continue
		}
		var asks, advice string
		switch drain := rule.Spec.Drain; drain.Behavior {
		case "Skip":
			asks, advice = "is never to be evicted", "label its pods "+drainLabel+"=skip, or set"
		case "WaitCompleted":
			asks, advice = "is to be left to finish", "label its pods "+drainLabel+"=wait-completed, or set"
		default:
			asks, advice = fmt.Sprintf("has the order %d in a drain", drain.Order), "if the order doesn't matter, set"
		}
		return fmt.Sprintf("by MachineDrainRule %s, pod %s/%s %s, and Stagger's drain follows no such rule; %s clusterAPI.ignoreDrainRules",
			rule.Metadata.Name, pod.Namespace, pod.Name, asks, advice)
	}
	return ""
}

// specialRule returns the rule that decides on a pod, if it asks for more than a plain eviction. The first that matches decides.
func specialRule(rules []drainRule, pod *corev1.Pod) *drainRule {
	if beyondRules(pod) {
		return nil
	}
	for i, rule := range rules {
		surely, possibly := rule.selects(pod)
		plain := rule.Spec.Drain.Behavior == "Drain" && rule.Spec.Drain.Order == 0
		switch {
		case plain && surely:
			return nil
		case !plain && possibly:
			return &rules[i]
		}
	}
	return nil
}

// beyondRules reports whether a pod stays anyway, has ended, or says for itself how it is drained.
func beyondRules(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	controller := metav1.GetControllerOfNoCopy(pod)
	daemon := controller != nil && controller.Kind == apps.DaemonSet
	labelled := slices.Contains([]string{"skip", "wait-completed"}, strings.ToLower(pod.Labels[drainLabel]))
	return mirror || daemon || labelled || kube.Finished(pod) || pod.DeletionTimestamp != nil
}

// selects reports whether a rule is about a pod. Stagger has no right to read namespaces, so of their labels it knows only the
// name. A selector that asks for others possibly matches.
func (r drainRule) selects(pod *corev1.Pod) (surely, possibly bool) {
	if len(r.Spec.Pods) == 0 {
		return true, true
	}
	for _, s := range r.Spec.Pods {
		namespaces, err := metav1.LabelSelectorAsSelector(&s.NamespaceSelector)
		if err != nil || !matches(s.Selector, pod.Labels) {
			continue
		}
		all, _ := namespaces.Requirements()
		byName := slices.DeleteFunc(slices.Clone(all), func(r labels.Requirement) bool { return r.Key() != corev1.LabelMetadataName })
		if labels.NewSelector().Add(byName...).Matches(labels.Set{corev1.LabelMetadataName: pod.Namespace}) {
			possibly = true
			surely = surely || len(byName) == len(all)
		}
	}
	return surely, possibly
}

// matches applies a selector. Cluster API's webhook admits none that is invalid.
func matches(selector metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	return err == nil && parsed.Matches(set)
}
