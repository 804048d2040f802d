package clusterapi

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyAHookThatComesBeforeTheDrainIsRefused(t *testing.T) {
	with := func(key string) []dueMachine {
		return []dueMachine{{machine: decode[machine](t, `{"metadata": {"name": "m", "annotations": {"`+key+`": ""}}}`)}}
	}
	assert.Contains(t, hookRefusal(with(preDrainHookPrefix+"/backup")), "Machine m has the hook "+preDrainHookPrefix+"/backup")
	assert.Empty(t, hookRefusal(with("pre-terminate.delete.hook.machine.cluster.x-k8s.io/backup")))
}

func TestADrainRuleIsRefusedOnlyWhereItWouldChangeTheDrain(t *testing.T) {
	const (
		skip    = `"drain": {"behavior": "Skip"}`
		plain   = `"drain": {"behavior": "Drain"}`
		skipped = "by MachineDrainRule 0, pod shop/db-0 is never to be evicted"
	)
	pods := func(selector, key, value string) string {
		return `, "pods": [{"` + selector + `": {"matchLabels": {"` + key + `": "` + value + `"}}}]`
	}
	machines := func(selector, site string) string {
		return `, "machines": [{"` + selector + `": {"matchLabels": {"site": "` + site + `"}}}]`
	}
	for name, c := range map[string]struct {
		rules []string
		edit  func(*corev1.Pod)
		says  string
	}{
		"skip all":               {rules: []string{skip}, says: skipped},
		"wait":                   {rules: []string{`"drain": {"behavior": "WaitCompleted"}`}, says: drainLabel + "=wait-completed"},
		"an order":               {rules: []string{`"drain": {"behavior": "Drain", "order": -1}`}, says: "has the order -1"},
		"a plain rule first":     {rules: []string{plain, skip}},
		"its label":              {rules: []string{skip + pods("selector", "app", "db")}, says: skipped},
		"another label":          {rules: []string{skip + pods("selector", "app", "web")}},
		"its namespace":          {rules: []string{skip + pods("namespaceSelector", corev1.LabelMetadataName, "shop")}, says: skipped},
		"another namespace":      {rules: []string{skip + pods("namespaceSelector", corev1.LabelMetadataName, "logs")}},
		"maybe its namespace":    {rules: []string{skip + pods("namespaceSelector", "team", "a")}, says: skipped},
		"maybe a plain one":      {rules: []string{plain + pods("namespaceSelector", "team", "a"), skip}, says: "MachineDrainRule 1"},
		"its machine":            {rules: []string{skip + machines("selector", "machine")}, says: skipped},
		"another machine":        {rules: []string{skip + machines("selector", "cluster")}},
		"its cluster":            {rules: []string{skip + machines("clusterSelector", "cluster")}, says: skipped},
		"another cluster":        {rules: []string{skip + machines("clusterSelector", "machine")}},
		"the pod has the label":  {rules: []string{skip}, edit: func(pod *corev1.Pod) { pod.Labels[drainLabel] = "skip" }},
		"the pod has finished":   {rules: []string{skip}, edit: func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded }},
		"the pod of a DaemonSet": {rules: []string{skip}, edit: func(pod *corev1.Pod) { pod.OwnerReferences[0].Kind = "DaemonSet" }},
	} {
		t.Run(name, func(t *testing.T) {
			var rules []drainRule
			for i, spec := range c.rules {
				rules = append(rules, decode[drainRule](t, `{"metadata": {"name": "`+strconv.Itoa(i)+`"}, "spec": {`+spec+`}}`))
			}
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
				Namespace: "shop", Name: "db-0", Labels: map[string]string{"app": "db"},
				OwnerReferences: []metav1.OwnerReference{{Kind: "StatefulSet", Controller: new(true)}},
			}}
			if c.edit != nil {
				c.edit(pod)
			}
			m := decode[machine](t, `{"metadata": {"labels": {"site": "machine"}}}`)
			owner := decode[cluster](t, `{"metadata": {"labels": {"site": "cluster"}}}`)
			requireSays(t, ruleRefusal(rulesOf(m, owner, rules), []*corev1.Pod{pod}), c.says)
		})
	}
}
