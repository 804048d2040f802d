package drain

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func postgres(app, name, role string, traits ...trait) *corev1.Pod {
	return podOf(app, name, append(traits, operatedBy("postgresql.cnpg.io/v1", "Cluster"), labelled("cnpg.io/instanceRole", role))...)
}

func spilo(app, name, role string) *corev1.Pod {
	return podOf(app, name, labelled("application", "spilo"), labelled("spilo-role", role))
}

func broker(app, name string, traits ...trait) *corev1.Pod {
	return podOf(app, name, append(traits, operatedBy("core.strimzi.io/v1beta2", "StrimziPodSet"), labelled("strimzi.io/kind", "Kafka"))...)
}

func TestWhichPodsAreLeftToAnOperatorAndWhichOperatorsAreAsked(t *testing.T) {
	budgets := kube.NewBudgets(budgetOf("zero", "zero", 0), budgetOf("patient", "patient", 0), budgetOf("lax", "lax", 0), budgetOf("one", "one", 1))
	rules := policyOf(plan.Overrides{},
		exceptionFor("patient", plan.Overrides{WaitForZeroBudgets: true}), exceptionFor("lax", plan.Overrides{IgnoreDisruptionBudgets: true}))
	asked := func(pod *corev1.Pod) { pod.Annotations = map[string]string{restartAnnotation: "true"} }
	inShard := guard.Ruling{Claims: []rollout.Claim{{Of: "the shard", Count: 1, Limit: 1}}}
	for name, c := range map[string]struct {
		pods     []*corev1.Pod
		ruling   guard.Ruling
		want     Round
		waitsFor string
	}{
		"a budget of zero is asked if the plan waits": {pods: pods(podOf("patient", "1")), want: Round{Ask: listed("1")}, waitsFor: "budget patient"},
		"and not otherwise":                           {pods: pods(podOf("zero", "1")), waitsFor: "budget zero"},
		"nor against a guard":                         {pods: pods(podOf("patient", "1")), ruling: guard.Ruling{WaitsFor: "a reparent"}, waitsFor: "a reparent"},
		"nor beyond a guard's claims":                 {pods: pods(podOf("patient", "1"), podOf("patient", "2")), ruling: inShard, want: Round{Ask: listed("1")}},
		"an exception ignores only its own budget":    {pods: pods(podOf("zero", "1"), podOf("lax", "2")), want: Round{Evict: listed("2")}},
		"CloudNativePG's primary waits for its replica": {
			pods: pods(postgres("zero", "1", primaryRole), postgres("one", "2", replicaRole)), ruling: inShard,
			want: Round{Evict: listed("2")}, waitsFor: "CloudNativePG to switch over from ns/1",
		},
		"one with no budget is evicted":     {pods: pods(postgres("free", "1", primaryRole)), want: Round{Evict: listed("1")}},
		"Zalando needs no asking":           {pods: pods(spilo("zero", "1", "master")), waitsFor: "Zalando's operator to switch over from ns/1"},
		"Strimzi is asked under a zero":     {pods: pods(broker("zero", "1", unready)), want: Round{Ask: listed("1")}, waitsFor: "Strimzi to restart ns/1"},
		"and within any other budget":       {pods: pods(broker("one", "1"), broker("one", "2")), want: Round{Ask: listed("1")}},
		"once, and that keeps the budget":   {pods: pods(broker("one", "1", asked), broker("one", "2")), waitsFor: "Strimzi to restart ns/1"},
		"a broker that is down is evicted":  {pods: pods(broker("one", "1", unready)), want: Round{Evict: listed("1")}},
		"as is one whose budget is ignored": {pods: pods(broker("lax", "1")), want: Round{Evict: listed("1")}},
	} {
		var candidates []candidate
		for _, pod := range c.pods {
			candidates = append(candidates, candidate{pod: pod, ruling: c.ruling})
		}
		status := newAdmission(rules, budgets).round(liveTarget(), candidates, now)
		assert.Equal(t, c.want, status.Round, name)
		assert.NotEmpty(t, status.WaitsFor, name)
		assert.Contains(t, status.WaitsFor, c.waitsFor, name)
	}
}

func TestThePausesBetweenAsksDoubleUpToAMinute(t *testing.T) {
	target := liveTarget()
	target.Cordoned, target.LastStage = now, now
	var askedAfter []int
	for at := now; at.Before(now.Add(4 * time.Minute)); {
		survey := newAdmission(policyOf(plan.Overrides{WaitForZeroBudgets: true}), kube.NewBudgets(budgetOf("zero", "db", 0)))
		status := survey.round(target, []candidate{{pod: podOf("db", "1")}}, at)
		if status.Round.Due() {
			target.LastStage = at
			askedAfter = append(askedAfter, int(at.Sub(now).Seconds()))
		} else if !assert.Positive(t, status.Recheck) {
			return
		}
		at = at.Add(status.Recheck)
	}
	assert.Equal(t, []int{1, 2, 4, 8, 16, 32, 64, 124, 184}, askedAfter)
}

func TestOtherEvictionsDontPutOffAnAsk(t *testing.T) {
	target := liveTarget()
	target.Cordoned, target.LastStage = now.Add(-time.Hour), now
	survey := newAdmission(policyOf(plan.Overrides{}), kube.Budgets{})
	status := survey.round(target, []candidate{{pod: broker("kafka", "1")}, {pod: podOf("web", "2")}}, now)
	assert.Equal(t, Round{Ask: listed("1"), Evict: listed("2")}, status.Round)
}

func TestAReplicaOfCloudNativePGGoesOnlyFromAWholeCluster(t *testing.T) {
	replica, primary := postgres("db", "1", replicaRole), postgres("db", "2", primaryRole)
	down := postgres("db", "3", replicaRole, unready)
	judge := func(instances ...*corev1.Pod) guard.Ruling {
		return judgeReplica(instances[0], operatorOf("db", 0), instances, now)
	}

	assert.Equal(t, guard.Ruling{Claims: []rollout.Claim{{Of: "Cluster ns/db", Count: 1, Limit: 1}}}, judge(replica, primary))
	assert.Contains(t, judge(replica, primary, down).WaitsFor, "ns/3 to be ready")
	assert.Contains(t, judge(replica, postgres("db", "2", replicaRole)).WaitsFor, "to have a primary")
	assert.Zero(t, judge(down, replica, primary))
}
