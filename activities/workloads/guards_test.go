package workloads

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/property"
)

var (
	errOutage = errors.New("connection refused")
	refusal   = rollout.Fail("shard x", "has no replica")
	mustWait  = guard.Ruling{WaitsFor: "the backup to end", Recheck: time.Minute}
)

// ledBy makes pods leaders, which have to hand over before they go.
func (sc *scene) ledBy(pods ...string) *scene {
	for _, pod := range pods {
		sc.leaders = append(sc.leaders, pod)
		sc.rulings[pod] = guard.Ruling{First: "Demote " + pod}
	}
	return sc
}

func (sc *scene) ruling(ruling guard.Ruling, pods ...string) *scene {
	for _, pod := range pods {
		sc.rulings[pod] = ruling
	}
	return sc
}

func (sc *scene) erring(err error, pod string) *scene {
	sc.errs[pod] = err
	return sc
}

func TestWhatTheGuardsLetStart(t *testing.T) {
	oneShard := guard.Ruling{Claims: []rollout.Claim{{Of: "shard x", Count: 1, Limit: 1}}}
	leadersUnknown := func(sc *scene) { sc.leadersErr = errOutage }
	for behaviour, c := range map[string]struct {
		scene *scene
		want  []string
	}{
		"a pod that waits gives its room to the next": {newScene(1, db("oooo")).ruling(mustWait, "db-3"), []string{"db-0"}},
		"but not to another zone":                     {newScene(1, db("ooo")).ruling(mustWait, "db-0"), nil},
		"claims keep two pods of a shard apart":       {newScene(3, db("ooooooo")).ruling(oneShard, "db-6", "db-3"), []string{"db-6", "db-0"}},
		"an outage keeps the pod":                     {newScene(1, db("ooo")).erring(errOutage, "db-0"), nil},
		"no healthy pod goes while it might lead":     {newScene(1, db("ooo")).and(leadersUnknown), nil},
		"a broken one does":                           {newScene(1, db("oxo")).and(leadersUnknown), []string{"db-1"}},
		"an outage doesn't keep a template from being restored": {
			newScene(1, db("nno")).rollingBack().and(leadersUnknown), []string{"Restore statefulset/db"},
		},
		"nor does a failure": {
			newScene(1, db("nno")).rollingBack().and(func(sc *scene) { sc.leadersErr = refusal }), []string{"Restore statefulset/db"},
		},

		"a broken pod is asked about too":         {newScene(1, db("xoo")).ruling(mustWait, "db-0"), nil},
		"one that waits starves none of its zone": {newScene(1, db("xoox")).ruling(mustWait, "db-3"), []string{"db-0"}},
		"nor of another":                          {newScene(1, db("xxo")).ruling(mustWait, "db-0"), []string{"db-1"}},
		"nor of another workload, which a guard needs": {
			newScene(1, db("x"), driven("vtctld", "x").in("b")).erring(errOutage, "db-0"), []string{"vtctld-0"},
		},
		"under OrderedReady none above it is repaired": {newScene(1, db("xxo").ordered()).ruling(mustWait, "db-0"), nil},

		"a leader hands over in a move of its own":     {newScene(1, db("onn")).ledBy("db-0"), []string{"Demote db-0"}},
		"not while a pod is down":                      {newScene(1, db("oun")).ledBy("db-0"), nil},
		"not if its eviction would then be refused":    {newScene(1, db("onn")).ledBy("db-0").underBudget(0), nil},
		"not before its template has been written":     {newScene(1, db("n").fresh(rolls)).ledBy("db-0"), []string{"Apply the change to statefulset/db"}},
		"not while another workload has outdated pods": {newScene(1, db("o"), driven("web", "o").in("c")).ledBy("db-0"), []string{"web-0"}},
	} {
		require.Equal(t, c.want, c.scene.starts(), behaviour)
	}
}

func TestAWaitForAGuardIsNamedAndLookedAtAgain(t *testing.T) {
	for behaviour, c := range map[string]struct {
		scene    *scene
		waitsFor string
		recheck  time.Duration
	}{
		"a healthy pod":                {newScene(1, db("onn")).ruling(mustWait, "db-0"), mustWait.WaitsFor, time.Minute},
		"a broken pod of a later zone": {newScene(1, db("oxo")).ruling(mustWait, "db-1"), mustWait.WaitsFor, time.Minute},
		"an outage":                    {newScene(1, db("onn")).erring(errOutage, "db-0"), "an outage to end: connection refused", outageRecheck},
	} {
		survey := c.scene.survey()
		require.Equal(t, &rollout.Blocker{WaitsFor: c.waitsFor}, survey.Blocker, behaviour)
		require.Equal(t, c.recheck, survey.Recheck, behaviour)
	}
}

func TestLeadersGoLastAndEachIsReplacedBeforeTheNextHandsOver(t *testing.T) {
	sc := newScene(1, db("oooo")).ledBy("db-0", "db-1")
	var forecast []string
	sc.cursor.Recorded = 0
	for _, wave := range rollout.Forecast(sc.survey().Waves) {
		forecast = append(forecast, wave.Name)
	}
	require.Equal(t, []string{"zone a", "zone c", "zone a (leaders)", "zone b (leaders)"}, forecast)

	sc.cursor.Recorded = 1
	require.Equal(t, []string{"db-3", "db-2", "Demote db-0", "db-0", "Demote db-1", "db-1"}, sc.playOut())
	require.Equal(t, 4, sc.cursor.Replaced, "a handover replaces no unit")
}

func TestARollbackThatBeginsAmongTheLeadersTakesTheOthersFirst(t *testing.T) {
	sc := newScene(1, db("onn")).ledBy("db-0").and(func(sc *scene) { sc.spec.Order = plan.Parallel })
	sc.land(sc.turn()[0])
	require.Equal(t, "all zones (leaders)", sc.cursor.Wave)

	sc.workloads[0].did(changes.Undo).with("noo")
	sc.rollingBack().ledBy("db-1")

	require.Equal(t, []string{"db-2", "Demote db-1", "db-1"}, sc.playOut())
}

func TestAGuardsFailureNamesAUnitThatCanBeSkipped(t *testing.T) {
	for behaviour, sc := range map[string]*scene{
		"of a healthy pod": newScene(1, db("onn")).erring(refusal, "db-0"),
		"of a broken pod":  newScene(1, db("xnn")).erring(refusal, "db-0"),
		"of GoesLast":      newScene(1, db("onn")).and(func(sc *scene) { sc.leadersErr = refusal }),
	} {
		require.Equal(t, &rollout.Failure{Object: "shard x", Unit: "db-0", Cause: "has no replica"}, sc.survey().Failure, behaviour)
		require.True(t, sc.decide().needsFreshRead, behaviour)
		sc.cursor.SkipUnit("db-0")
		require.True(t, sc.survey().Done, behaviour)
	}
	require.Empty(t, refusal.Unit, "the guard's own failure must not be changed")
}

func TestHowAPreparationIsFollowed(t *testing.T) {
	const id = "prepare db-0 db-0old"
	says := func(ruling guard.Ruling) func(*scene) { return func(sc *scene) { sc.ruling(ruling, "db-0") } }
	done := rollout.Progress{ID: id, Done: true}
	outage := rollout.Progress{ID: id, WaitsFor: "an outage to end: connection refused"}
	for behaviour, c := range map[string]struct {
		then func(*scene)
		want rollout.Progress
	}{
		"it is complete once the guards wait for nothing": {says(guard.Ruling{}), done},
		"until then it keeps its claims":                  {says(mustWait), rollout.Progress{ID: id, WaitsFor: mustWait.WaitsFor}},
		"but not in a rollback":                           {func(sc *scene) { sc.ruling(mustWait, "db-0").rollingBack() }, done},
		"one that did nothing is dropped":                 {func(*scene) {}, rollout.Progress{ID: id, Done: true, Dropped: true}},
		"one whose worker died first never began": {
			func(sc *scene) { sc.cursor.Flights[0].Unconfirmed = true }, rollout.Progress{ID: id, Untouched: true},
		},
		"it outlasts an outage":         {func(sc *scene) { sc.erring(errOutage, "db-0") }, outage},
		"also in a rollback":            {func(sc *scene) { sc.erring(errOutage, "db-0").rollingBack() }, outage},
		"it fails no rollback":          {func(sc *scene) { sc.erring(refusal, "db-0").rollingBack() }, done},
		"it ends with its pod":          {func(sc *scene) { sc.workloads[0].with("tnn") }, done},
		"it ends if its pod is skipped": {func(sc *scene) { sc.erring(refusal, "db-0").cursor.SkipUnit("db-0") }, done},
		"its failure names the pod's unit": {func(sc *scene) { sc.erring(refusal, "db-0") }, rollout.Progress{
			ID: id, WaitsFor: "a failure to be put right", Failure: &rollout.Failure{Object: "shard x", Unit: "db-0", Cause: "has no replica"},
		}},
	} {
		sc := newScene(1, db("onn")).ledBy("db-0")
		sc.turn()
		require.Equal(t, []rollout.Progress{c.want}, sc.and(c.then).survey().Progress, behaviour)
	}
}

func TestAPauseFinishesAPreparationThatWasCutOffAndBeginsNone(t *testing.T) {
	sc := newScene(1, db("onn")).ledBy("db-0")
	move := sc.turn()[0]
	startableInPause := func() []rollout.Move {
		return rollout.Turn{Finishing: true}.Sight(sc.survey(), sc.cursor.Flights).Startable(sc.cursor.Flights)
	}
	require.Empty(t, startableInPause())

	sc.ruling(guard.Ruling{First: "Demote db-0", Interrupted: true}, "db-0")
	require.Equal(t, []rollout.Move{move}, startableInPause())
	sc.rollingBack()
	require.Equal(t, []rollout.Move{move}, startableInPause())
}

func TestTheNextPodWaitsUntilTheLastHasRejoined(t *testing.T) {
	sc := newScene(1, db("oooo"))
	sc.land(sc.turn()[0])

	sc.rejoins["db-3"] = guard.Ruling{WaitsFor: "db-3 to catch up", Recheck: time.Second}
	require.Equal(t, time.Second, sc.survey().Recheck)
	require.Empty(t, sc.starts())
	require.Equal(t, "db-3 to catch up", sc.cursor.Flights[0].WaitsFor)

	require.Empty(t, sc.erring(errOutage, "db-3").starts())
	require.Equal(t, "db-3", sc.erring(refusal, "db-3").survey().Progress[0].Failure.Unit)

	clear(sc.errs)
	clear(sc.rejoins)
	require.Equal(t, []string{"db-0"}, sc.starts())
}

func TestJudgeIsAskedOnlyAboutThePodsThatAreNext(t *testing.T) {
	many := strings.Repeat("o", 3000)
	inFlight := func(sc *scene) {
		sc.land(sc.turn()[0])
		sc.judged = nil
	}
	for behaviour, c := range map[string]struct {
		scene *scene
		want  int
	}{
		"a budget's worth of each zone":              {newScene(2, db(many)), 6},
		"no leader while others are outdated":        {newScene(2, db("ooo")).ledBy("db-0", "db-1"), 1},
		"only of the wave in flight":                 {newScene(2, db(many)).and(inFlight), 1},
		"none that a disruption budget would refuse": {newScene(2, db(many)).underBudget(0), 0},
		"no more than the engine could admit":        {newScene(3000, db(many).in("a")), rollout.MaxFlights},
		"no further pod of the wave after an outage": {newScene(2, db(many).in("a")).erring(errOutage, "db-2999"), 1},
	} {
		c.scene.survey()
		require.Len(t, c.scene.judged, c.want, behaviour)
	}
}

// drawGuards has the guards say something at random about each pod.
func drawGuards(t *rapid.T, sc *scene) {
	sc.leaders = nil
	clear(sc.rulings)
	clear(sc.errs)
	for i, place := range sc.workloads[0].state.Places {
		switch rapid.IntRange(0, 7).Draw(t, place.Key) {
		case 0:
			sc.ruling(mustWait, place.Key)
		case 1:
			sc.erring(errOutage, place.Key)
		case 2, 3:
			sc.ledBy(place.Key)
		case 4, 5:
			sc.ruling(guard.Ruling{Claims: []rollout.Claim{{Of: fmt.Sprint("shard ", i%2), Count: 1, Limit: 1}}}, place.Key)
		}
	}
}

func TestNoPodIsOfferedAgainstARulingAndNoLeaderBeforeTheOthers(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		sc, _, _ := drawScene(t, "oooonnnx")
		for range 12 {
			drawGuards(t, sc)
			for _, move := range sc.survey().Moves {
				requireAsRuled(t, sc, move)
			}
			sc.turn()
			for _, f := range sc.cursor.Flights {
				if rapid.Bool().Draw(t, "lands") {
					sc.land(f.Move)
				}
			}
		}
	})
}

func requireAsRuled(t *rapid.T, sc *scene, move rollout.Move) {
	own, err := rollout.Unpack[detail](move.Detail)
	require.NoError(t, err)
	ruling := sc.rulings[own.Pod]
	require.Empty(t, ruling.WaitsFor)
	require.NoError(t, sc.errs[own.Pod])
	require.Equal(t, ruling.First != "", own.Act == prepare, "a pod is stopped only when nothing must come first")
	require.Subset(t, claimsCovering(sc, move, own), ruling.Claims)
	if !slices.Contains(sc.leaders, own.Pod) || move.Mends {
		return
	}
	for _, other := range sc.workloads[0].state.Places {
		leads := other.Available && slices.Contains(sc.leaders, other.Key)
		inFlight := slices.ContainsFunc(sc.cursor.Flights, func(f rollout.Flight) bool { return f.Object.Name == other.Key })
		require.True(t, other.Updated || leads || inFlight, "%s is offered before %s", own.Pod, other.Key)
	}
}

// claimsCovering returns a move's own claims. A repair under OrderedReady also shares those of the moves that wait for it.
func claimsCovering(sc *scene, move rollout.Move, own detail) []rollout.Claim {
	claims := slices.Clone(move.Claims)
	if own.Act != repair || !sc.workloads[0].state.Ordered() {
		return claims
	}
	for _, f := range sc.cursor.Flights {
		claims = append(claims, f.Claims...)
	}
	return claims
}

func TestATierWithLeadersEndsWithEachPodReplacedOnce(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		sc, pods, _ := drawScene(t, "oooonx")
		sc.spec.Order = rapid.SampledFrom([]plan.Order{plan.AvailabilityZone, plan.Sequential, plan.Parallel}).Draw(t, "order")
		for _, place := range sc.workloads[0].state.Places {
			if rapid.Bool().Draw(t, "leads") {
				sc.ledBy(place.Key)
			}
		}
		sc.playOut()
		require.True(t, sc.survey().Done)
		require.Equal(t, len(pods)-strings.Count(pods, "n"), sc.cursor.Replaced)
	})
}

func TestARollbackFirstEvictsAPodThatIsReadyAndHasNotRejoinedWhateverItsZone(t *testing.T) {
	sc := newScene(1, db("oooooo").did(changes.Undo)).rollingBack().ruling(mustWait, "db-0", "db-3")
	sc.rejoins["db-2"] = guard.Ruling{WaitsFor: "db-2 to replicate"}

	moves := sc.turn()

	require.Len(t, moves, 1)
	require.Equal(t, "db-2", moves[0].Unit)
	require.True(t, moves[0].OutOfTurn)
	require.True(t, moves[0].Disrupts, "it is Ready, so it keeps to the budgets")
}

func TestUnderOrderedReadyARepairDoesNotWaitForTheClaimOfTheMoveThatWaitsForIt(t *testing.T) {
	oneShard := guard.Ruling{Claims: []rollout.Claim{{Of: "shard x", Count: 1, Limit: 1}}}
	sc := newScene(1, db("oo").in("a").ordered()).ruling(oneShard, "db-0", "db-1")
	require.Equal(t, []string{"db-1"}, sc.starts())

	sc.workloads[0].with("x_").in("a")

	require.Equal(t, []string{"db-0"}, sc.starts())
}

func TestAGuardsPatientWaitCountsAgainstNoTimeout(t *testing.T) {
	sc := newScene(1, db("onn")).ruling(guard.Ruling{WaitsFor: "the backup to end", Patient: true}, "db-0")
	require.Equal(t, &rollout.Blocker{WaitsFor: "the backup to end", Patient: true}, sc.survey().Blocker)
}

func TestALeaderThatHasOnlyJustTurnedReadyGoesLastToo(t *testing.T) {
	sc := newScene(1, db("ooo")).ledBy("db-0")
	sc.place("db-0").Available, sc.cursor.Recorded = false, 0
	forecast := rollout.Forecast(sc.survey().Waves)
	require.Equal(t, "zone a (leaders)", forecast[len(forecast)-1].Name)
}
