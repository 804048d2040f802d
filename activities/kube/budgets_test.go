package kube_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
)

type pdb = policyv1.PodDisruptionBudget

// budgetOf covers three pods of db, and needs some of them to be healthy.
func budgetOf(healthy, needed int32, edits ...func(*pdb)) *pdb {
	budget := &pdb{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}},
		Status: policyv1.PodDisruptionBudgetStatus{
			ExpectedPods: 3, CurrentHealthy: healthy, DesiredHealthy: needed, DisruptionsAllowed: max(0, healthy-needed),
		},
	}
	for _, edit := range edits {
		edit(budget)
	}
	return budget
}

func dbPod(phase corev1.PodPhase, ready corev1.ConditionStatus) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db-0", Labels: map[string]string{"app": "db"}},
		Status:     corev1.PodStatus{Phase: phase, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
	}
}

func TestAnEvictionIsJudgedByTheAPIServersRules(t *testing.T) {
	ready, unready := dbPod(corev1.PodRunning, corev1.ConditionTrue), dbPod(corev1.PodRunning, corev1.ConditionFalse)
	terminating := ready.DeepCopy()
	terminating.DeletionTimestamp = new(metav1.Now())
	stale := func(b *pdb) { b.Generation = 2 }
	lenient := func(b *pdb) { b.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow) }
	elsewhere := func(b *pdb) { b.Namespace = "other" }
	selectsNone := func(b *pdb) { b.Spec.Selector = nil }
	selectsAll := func(b *pdb) { b.Spec.Selector = &metav1.LabelSelector{} }
	invalid := func(b *pdb) {
		b.Spec.Selector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Near"}}
	}
	cutOff := func(b *pdb) { b.Status.DisruptedPods = map[string]metav1.Time{"db-0": {}} }
	const waits = "budget db to allow the eviction of shop/db-0"

	for behaviour, c := range map[string]struct {
		budget          *pdb
		pod             *corev1.Pod
		spends          bool
		left            int
		waitsFor, never string
	}{
		"a ready pod spends the budget":                {budget: budgetOf(3, 1), pod: ready, spends: true, left: 2},
		"it waits for one that is spent":               {budget: budgetOf(2, 2), pod: ready, spends: true, waitsFor: waits},
		"a budget that needs every pod never allows":   {budget: budgetOf(3, 3), pod: ready, spends: true, waitsFor: waits, never: "needs 3 healthy pods of 3"},
		"a stale status allows nothing":                {budget: budgetOf(3, 1, stale), pod: ready, spends: true, waitsFor: waits},
		"nor does it prove that nothing ever will be":  {budget: budgetOf(3, 3, stale), pod: ready, spends: true, waitsFor: waits},
		"an eviction that was cut off is named":        {budget: budgetOf(2, 2, cutOff), pod: ready, spends: true, waitsFor: "was cut off"},
		"an unready pod is free if the budget is met":  {budget: budgetOf(2, 2), pod: unready},
		"it waits if the budget is not":                {budget: budgetOf(1, 2), pod: unready, spends: true, waitsFor: waits},
		"unless the budget always allows it":           {budget: budgetOf(1, 2, lenient), pod: unready},
		"which does nothing for a ready pod":           {budget: budgetOf(1, 2, lenient), pod: ready, spends: true, waitsFor: waits},
		"under a budget that needs none it still pays": {budget: budgetOf(2, 0), pod: unready, spends: true, left: 2},
		"a pending pod is free":                        {budget: budgetOf(1, 2), pod: dbPod(corev1.PodPending, corev1.ConditionFalse)},
		"a failed pod is free":                         {budget: budgetOf(1, 2), pod: dbPod(corev1.PodFailed, corev1.ConditionFalse)},
		"a terminating pod is free":                    {budget: budgetOf(1, 2), pod: terminating},
		"another namespace's budget doesn't count":     {budget: budgetOf(1, 2, elsewhere), pod: ready},
		"nor does one with no selector":                {budget: budgetOf(1, 2, selectsNone), pod: ready},
		"nor one whose selector is not valid":          {budget: budgetOf(1, 2, invalid), pod: ready},
		"an empty selector covers every pod":           {budget: budgetOf(3, 2, selectsAll), pod: ready, spends: true, left: 1},
	} {
		t.Run(behaviour, func(t *testing.T) {
			allowance := kube.NewBudgets(c.budget).For(c.pod)

			assert.Equal(t, c.spends, allowance.Spends == "poddisruptionbudget/shop/db")
			assert.Equal(t, c.left, allowance.Left)
			assertSays(t, c.waitsFor, allowance.WaitsFor)
			assertSays(t, c.never, allowance.Never)
		})
	}
}

func TestABudgetIsUsedUpOnlyIfItsBrokenPodsKeepThePod(t *testing.T) {
	ready, unready := dbPod(corev1.PodRunning, corev1.ConditionTrue), dbPod(corev1.PodRunning, corev1.ConditionFalse)
	usedUp := func(budget *pdb, pod *corev1.Pod) string { return kube.NewBudgets(budget).For(pod).UsedUp }

	assert.Contains(t, usedUp(budgetOf(2, 2), ready), "shop/db has 2 healthy pods of 3 and needs 2")
	assert.Contains(t, usedUp(budgetOf(0, 2), unready), "has 0 healthy pods of 3")
	assert.Empty(t, usedUp(budgetOf(2, 2), unready), "the broken pod itself may go")
	assert.Empty(t, usedUp(budgetOf(2, 1), ready), "there is room")
	assert.Empty(t, usedUp(budgetOf(2, 3), ready), "it would be zero anyway")
	assert.Empty(t, usedUp(budgetOf(2, 2, func(b *pdb) { b.Generation = 2 }), ready), "its status is stale")
}

// assertSays checks that a text has a phrase or, with no phrase, that it is empty.
func assertSays(t *testing.T, phrase, text string) {
	t.Helper()
	if phrase == "" {
		assert.Empty(t, text)
	}
	assert.Contains(t, text, phrase)
}

func TestAPodUnderTwoBudgetsIsNeverEvictedAndHasTheRoomOfEach(t *testing.T) {
	budgets := kube.NewBudgets(budgetOf(3, 1), budgetOf(3, 2, func(b *pdb) { b.Name = "second" }))
	pod := dbPod(corev1.PodRunning, corev1.ConditionTrue)

	allowance := budgets.For(pod)
	assert.Contains(t, allowance.WaitsFor, "no more than one disruption budget")
	assert.Contains(t, allowance.Never, "db, second all cover")
	rooms := budgets.Over(pod)
	require.Len(t, rooms, 2)
	assert.Equal(t, []int{2, 1}, []int{rooms[0].Left, rooms[1].Left})
	assert.Zero(t, kube.Budgets{}.For(pod))
}
