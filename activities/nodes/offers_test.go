package nodes

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// member has the taint of an outdated node already, so that there is nothing to tidy.
func member(name, zone string, outdated, ready bool) pool.Member {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{plan.DefaultZoneLabel: zone}}}
	if ready {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	hints{tainted: outdated}.apply(node, "us")
	return pool.Member{ID: name, Node: node, Outdated: outdated}
}

func viewOf(spec plan.NodePools, flights []*flight, groups ...pool.Group) *view {
	v := &view{spec: &spec, flights: flights, owner: "us"}
	for rank, read := range groups {
		g := &group{Group: read, name: "pool " + read.ID, rank: rank, baseline: &pool.Baseline{}}
		g.scope.Pool.Name = read.ID
		v.judge(g)
		v.groups = append(v.groups, g)
	}
	return v
}

func (v *view) admitted() []rollout.Move {
	var flights []rollout.Flight
	for _, f := range v.flights {
		flights = append(flights, f.Flight)
	}
	return rollout.Admit(rollout.Survey{Waves: v.waves(), Moves: v.offers()}, flights, "").Moves
}

func TestAHealthyNodeIsAdmittedOnlyWithinItsPoolsBudgetAndWithNoOtherZoneDown(t *testing.T) {
	disruptions := 0
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		budget := 1 + random.IntN(3)
		var groups []pool.Group
		downIn, spare := map[string]bool{}, map[string]int{}
		for p := range 1 + random.IntN(3) {
			g := pool.Group{ID: fmt.Sprint(p), NoSurge: "it can't", Missing: random.IntN(12) / 11}
			spare["pool "+g.ID], downIn[unknownZone] = budget-g.Missing, downIn[unknownZone] || g.Missing > 0
			for n := range 1 + random.IntN(6) {
				zone, ready := string(rune('a'+random.IntN(3))), random.IntN(10) > 0
				g.Members = append(g.Members, member(fmt.Sprint(p, "-", n), zone, random.IntN(4) > 0, ready))
				if !ready {
					downIn["zone "+zone] = true
					spare["pool "+g.ID]--
				}
			}
			groups = append(groups, g)
		}
		waves := map[string]bool{}
		for _, move := range viewOf(plan.NodePools{MaxUnavailable: &plan.Amount{Value: budget}}, nil, groups...).admitted() {
			if waves[move.Wave] = true; !move.Disrupts {
				continue
			}
			disruptions++
			spare[move.Claims[0].Of]--
			require.GreaterOrEqual(t, spare[move.Claims[0].Of], 0, "seed %d", seed)
			for wave, down := range downIn {
				require.False(t, down && wave != move.Wave, "seed %d: %s is down", seed, wave)
			}
		}
		require.LessOrEqual(t, len(waves), 1, "seed %d", seed)
	}
	assert.Greater(t, disruptions, 300)
}

func TestASurgeAddsToTheBudgetOnlyAsItsNodesBecomeReady(t *testing.T) {
	for ready := range 3 {
		g := pool.Group{ID: "p", Zone: "a", Surplus: 2, Missing: 2 - ready}
		for n := range 3 + ready {
			g.Members = append(g.Members, member(fmt.Sprint(n), "a", n < 3, true))
		}
		assert.Len(t, viewOf(plan.NodePools{MaxSurge: &plan.Amount{Value: 2}}, nil, g).admitted(), ready)
	}
}

func replacing(member string, began time.Time) *flight {
	move := rollout.Move{ID: "replace/" + member, Unit: member, Wave: "zone a", Claims: []rollout.Claim{{Of: "pool p", Count: 1}}}
	return &flight{Flight: rollout.Flight{Move: move}, detail: detail{Group: "p", Member: member, Node: member, Zone: "a", Began: began}}
}

func TestAReplacementThatHasNoZoneYetKeepsTheWindowSliding(t *testing.T) {
	g := pool.Group{ID: "p", NoSurge: "it can't", Members: []pool.Member{{ID: "booting"}, member("next", "a", true, true), member("last", "a", true, true)}}
	spec := plan.NodePools{MaxUnavailable: &plan.Amount{Value: 2}}
	assert.Len(t, viewOf(spec, []*flight{replacing("gone", time.Now())}, g).admitted(), 1)
	assert.Empty(t, viewOf(spec, nil, g).admitted(), "with no flight to account for it, it may be in any zone")
}

func TestAReplacementThatIsBornOutdatedFailsItsMove(t *testing.T) {
	reborn := member("new", "a", true, true)
	reborn.Node.CreationTimestamp = metav1.Now()
	for began, fails := range map[time.Time]bool{time.Now().Add(-time.Minute): true, time.Now().Add(time.Minute): false} {
		f := replacing("gone", began)
		progress, arrived := viewOf(plan.NodePools{}, []*flight{f}, pool.Group{ID: "p", Members: []pool.Member{reborn}}).groups[0].arrival(f)
		assert.Equal(t, [2]bool{fails, !fails}, [2]bool{progress.Failure != nil, arrived})
	}
}

func TestANodeThatSomebodyElseIsRemovingHoldsUpOtherZonesAndTheEnd(t *testing.T) {
	leaving := member("expiring", "b", true, true)
	leaving.Leaving = true
	g := pool.Group{ID: "p", Elastic: true, NoSurge: "it can't", Members: []pool.Member{leaving, member("next", "a", true, true)}}
	assert.Empty(t, viewOf(plan.NodePools{}, nil, g).admitted())
	g.Members = g.Members[:1]
	assert.Equal(t, &rollout.Blocker{WaitsFor: "expiring to be removed"}, viewOf(plan.NodePools{}, nil, g).blocker())
}

func TestAReplacementInAnotherZoneFailsItsMoveOnlyIfTheZonesGrowUneven(t *testing.T) {
	for had, fails := range map[int]bool{1: true, 2: false} {
		g := pool.Group{ID: "p", Members: []pool.Member{member("old", "b", false, true), member("new", "b", false, true)}}
		if had == 2 {
			g.Members = append(g.Members, member("other", "a", false, true))
		}
		f := replacing("gone", time.Now())
		f.InZone = had
		progress, _ := viewOf(plan.NodePools{}, []*flight{f}, g).groups[0].arrival(f)
		assert.Equal(t, fails, progress.Failure != nil)
	}
}

func TestHandingANodeBackRemovesOnlyWhatWasOurs(t *testing.T) {
	theirs := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Labels: map[string]string{corev1.LabelNodeExcludeBalancers: ""}, Annotations: map[string]string{scaleDownAnnotation: "true"},
		},
		Spec: corev1.NodeSpec{Unschedulable: true, Taints: []corev1.Taint{{Key: outdatedTaint, Value: "another"}}},
	}
	plain := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}, Annotations: map[string]string{}}, Spec: corev1.NodeSpec{Taints: []corev1.Taint{}},
	}
	for _, before := range []*corev1.Node{theirs, plain} {
		node := before.DeepCopy()
		for range 2 {
			hints{tainted: true, kept: true}.apply(node, "us")
			cordon(node, mark{By: "us"})
		}
		require.True(t, node.Spec.Unschedulable)
		handBack(node)
		hints{}.apply(node, "us")
		assert.Equal(t, before, node)
	}
}

func TestANodeThatIsBackFromItsRebootIsCountedOnceWhereverItSorts(t *testing.T) {
	for _, name := range []string{"first", "last"} {
		rebooted := member(name, "a", false, true)
		rebooted.ID = "another boot"
		g := pool.Group{ID: "p", InPlace: true, Members: []pool.Member{rebooted, member("good", "a", false, true)}}
		waves := viewOf(plan.NodePools{}, []*flight{replacing(name, time.Now())}, g).waves()
		assert.Equal(t, []rollout.Wave{{Name: "zone a", Units: 2, Done: 1, Down: name + " is being replaced"}}, waves, name)
	}
}
