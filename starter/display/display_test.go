package display

import (
	"errors"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/locks"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/remote"
)

const link = "http://127.0.0.1:8233/rollouts/shop-v42"

func TestProgressIsDrawnAsInTheGoldenFiles(t *testing.T) {
	window := Frame{Width: 80, Height: 24, Now: now, Link: link}
	golden(t, "running", progress(running(), window).String())
	golden(t, "narrow", progress(running(), Frame{Width: 32, Height: 24, Now: now}).String())
	golden(t, "fleet", progress(fleet(2), window).String())
	golden(t, "fleet-wide", progress(fleet(40), window).String())
	crowded := fleet(80)
	crowded.Clusters[150].Tiers[0].WaitsFor = "the disruption lock, held by rollout nodes"
	golden(t, "fleet-report", Report(crowded, Frame{Now: now}))
	golden(t, "shards", progress(shards(), window).String())
	golden(t, "halted", Report(halted(), Frame{Now: now}))
}

func TestProgressFitsAnyWindow(t *testing.T) {
	for _, status := range []rollout.Status{running(), fleet(2), fleet(80), shards(), {}} {
		for _, width := range []int{1, 10, 20, 40, 79, 200} {
			for _, height := range []int{1, 2, 5, 12, 24, 60} {
				lines := progress(status, Frame{Width: width, Height: height, Now: now, Link: link})
				require.LessOrEqual(t, len(lines), height)
				for _, line := range lines {
					require.LessOrEqual(t, ansi.StringWidth(line), width, line)
				}
			}
		}
	}
}

func TestTheCommandToTypeOutlastsTheBarsInASmallWindow(t *testing.T) {
	require.Contains(t, progress(fleet(80), Frame{Width: 80, Height: 10, Now: now}).String(), "stagger approve shop-v42 first-zone --cluster c-120")
}

func TestNoCommandIsCutOffAt80By24(t *testing.T) {
	status := fleet(80)
	status.State, status.Reason = rollout.Halted, strings.Repeat("a very long cause ", 100)
	status.Next = []string{
		"stagger rollback shop-v42 --dry-run", "stagger rollback shop-v42", "stagger resume shop-v42",
		"stagger resume shop-v42 --skip-unit ingester-b-2", "stagger abort shop-v42",
	}
	// The live display keeps two of the 24 lines for itself.
	drawn := ansi.Strip(progress(status, Frame{Width: 80, Height: 22, Now: now, Link: link}).String())
	require.Contains(t, drawn, "shop-v42  Halted")
	require.Contains(t, drawn, "Next\n  "+strings.Join(status.Next, "\n  ")+"\n")
}

func TestTheTimeLeftFollowsThePaceSoFar(t *testing.T) {
	status := running()
	left, known := timeLeft(status, now)
	require.True(t, known)
	require.Equal(t, 8*20*time.Second, left, "8 units at 20 s each")

	status.Holds = []rollout.HoldStatus{{Until: now.Add(time.Minute)}, {Approval: "x"}}
	left, _ = timeLeft(status, now)
	require.Equal(t, 220*time.Second, left)

	status.State, status.Holds = rollout.RollingBack, nil
	left, _ = timeLeft(status, now)
	require.Equal(t, 7*20*time.Second, left, "a tier that never began has nothing to undo")

	status.Clusters[0].Tiers[0].Replaced = 0
	_, known = timeLeft(status, now)
	require.False(t, known)
}

func withEvents(status rollout.Status, first, last int) rollout.Status {
	for seq := first; seq <= last; seq++ {
		status.Events = append(status.Events, rollout.Event{Seq: seq, At: now, Cluster: "eu-1", Text: "event " + string(rune('0'+seq))})
	}
	return status
}

func TestAfterAControlNoEarlierEventIsTold(t *testing.T) {
	status := rollout.Status{Events: []rollout.Event{{Seq: 1, Text: "Failed: a pod"}, {Seq: 2, Text: "Control rollback by ada"}, {Seq: 3, Text: "Restore db"}}}
	log := eventLog{backlog: SinceControl}
	require.Regexp(t, `^\S+ Control rollback by ada\n\S+ Restore db\n$`, ansi.Strip(log.news(status).String()))
}

func TestPipedOutputTellsEachEventOnceAndRemindsOfWhatIsAwaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		watcher := NewScreen(&out).Watch(2, nil)
		watcher.Show(withEvents(running(), 1, 3))
		watcher.Show(withEvents(running(), 1, 4))
		time.Sleep(29 * time.Second)
		watcher.Show(withEvents(running(), 8, 8))
		time.Sleep(31 * time.Second)
		waiting := withEvents(running(), 8, 9)
		waiting.State, waiting.Reason, waiting.Next = rollout.Waiting, "waiting for approval go", []string{"stagger approve shop-v42 go"}
		watcher.Show(waiting)
		watcher.Show(waiting)
		watcher.Trouble(errors.New("lost Temporal"))
		watcher.Trouble(errors.New("lost Temporal"))
		watcher.Trouble(nil)
		watcher.Close()
		time.Sleep(time.Minute)
		require.NotContains(t, out.String(), "\x1b")
		golden(t, "piped", regexp.MustCompile(`\d\d:\d\d:\d\d`).ReplaceAllString(out.String(), "TIME"))
	})
}

func inspected() (rollout.Loaded, []rollout.Preflight) {
	limit := 0.01
	steps := []plan.Step{
		{
			Name: "canary", Capacity: &plan.Shares{Incumbent: 100, Contender: 10}, Traffic: &plan.Shares{Incumbent: 90, Contender: 10},
			After: []plan.Hold{{Check: &plan.Check{Query: "error_ratio", Max: &limit, For: plan.Duration(10 * time.Minute)}}},
		},
		{Name: "europe", Before: []plan.Hold{{Approval: "europe"}}},
	}
	loaded := rollout.Loaded{
		Plan: plan.Plan{
			Name: "shop-v42", Steps: steps, Windows: []plan.Window{{Days: []plan.Day{"Mon", "Tue"}, From: "09:00", To: "16:00", TimeZone: "Europe/Berlin"}},
			Tiers: []plan.Tier{
				{
					Name: "ingesters", Workloads: &plan.Workloads{},
					AfterFirstWave: []plan.Hold{{Approval: "first-zone"}}, BetweenWaves: []plan.Hold{{Soak: plan.Duration(time.Minute)}},
				},
				{Name: "web", Workloads: &plan.Workloads{Strategy: plan.Canary}},
			},
		},
		Route: rollout.Route{{Step: steps[0], Adds: []string{"eu-1"}}, {Step: steps[1], Adds: []string{"eu-2", "eu-3"}}},
	}
	var preflights []rollout.Preflight
	for _, name := range []string{"eu-1", "eu-2", "eu-3"} {
		loaded.Clusters = append(loaded.Clusters, rollout.Itinerary{Cluster: rollout.Cluster{Name: name}, Tiers: []int{0, 1}})
		preflights = append(preflights, rollout.Preflight{Tiers: []rollout.TierPreflight{{
			Preview: rollout.Preview{Changes: []rollout.Change{{Target: "statefulset/ingester", Before: "name: app\nimage: app:1\n", After: "name: app\nimage: app:2\n"}}},
			Survey: rollout.Survey{Waves: []rollout.Wave{
				{Name: "zone a", Units: 2, Outdated: 2}, {Name: "zone b", Units: 2, Outdated: 2, Broken: 1, Down: "ingester-1 is not ready"},
			}},
		}, {Survey: rollout.Survey{Done: true}}}})
	}
	preflights[1].Tiers[0].Warnings = []string{"ingester-4 has no zone"}
	preflights[1].Tiers[0].Survey.Blocker = &rollout.Blocker{WaitsFor: "the template to be synced"}
	return loaded, preflights
}

func TestAForecastShowsStepsDiffsWavesAndProblems(t *testing.T) {
	loaded, preflights := inspected()
	text, refused := Forecast(loaded, preflights)
	require.False(t, refused)
	require.Contains(t, text, good.of("+image: app:2"))
	golden(t, "forecast", text)

	preflights[2] = rollout.Preflight{Problems: []string{"it can't be reached"}}
	text, refused = Forecast(loaded, preflights)
	require.True(t, refused)
	require.Contains(t, text, "cluster eu-3: it can't be reached")
}

func listings() ([]remote.Run, []ClusterLocks) {
	holders := []locks.Holder{{Installation: "5f1c", Rollout: "shop-v42"}}
	return []remote.Run{
			{Name: "shop-v42", Summary: rollout.Summary{State: rollout.Waiting, Reason: "waiting for approval europe"}},
			{Name: "nodes", Summary: rollout.Summary{State: rollout.Completed, Reason: "6 units replaced"}, EndedAt: now.Add(-50 * time.Hour)},
		}, []ClusterLocks{{Cluster: "eu-1", Listing: locks.Listing{
			Freeze: &locks.Freeze{By: "oncall", Reason: "incident", Except: []string{"hotfix"}, Since: now.Add(-time.Hour)},
			Locks: []locks.Lock{
				{Kind: locks.Disruption, Mode: rollout.Shared, Holders: holders, Since: now},
				{Kind: locks.Target, Target: "statefulset/ingester", Holders: holders, Since: now.Add(-time.Minute)},
			},
		}}}
}

func TestListsAreTables(t *testing.T) {
	runs, held := listings()
	golden(t, "lists", List(runs, now)+Locks(held, now))
}

// taint appends terminal controls and a new line to every string under a value, and gives each empty list an item.
func taint(value reflect.Value) {
	switch value.Kind() {
	case reflect.String:
		if value.Type() == reflect.TypeFor[string]() && value.CanSet() {
			value.SetString(value.String() + "\x1b]0;title\a\u202e\rforged")
		}
	case reflect.Pointer:
		if !value.IsNil() {
			taint(value.Elem())
		}
	case reflect.Struct:
		for i := range value.NumField() {
			taint(value.Field(i))
		}
	case reflect.Slice:
		if value.Len() == 0 && value.Type() == reflect.TypeFor[[]string]() {
			value.Set(reflect.ValueOf([]string{""}))
		}
		for i := range value.Len() {
			taint(value.Index(i))
		}
	default:
	}
}

func TestTextFromAPlanOrAClusterStaysText(t *testing.T) {
	statuses := []rollout.Status{withEvents(halted(), 1, 2), fleet(2), shards()}
	loaded, preflights := inspected()
	runs, held := listings()
	for _, value := range []any{&statuses, &loaded.Plan, &loaded.Route, &loaded.Clusters, &preflights, &runs, &held} {
		taint(reflect.ValueOf(value))
	}
	forecast, _ := Forecast(loaded, preflights)
	texts := []string{forecast, List(runs, now), Change(runs[0], now), Locks(held, now), Report(statuses[0], Frame{Now: now})}
	for _, status := range statuses {
		status.Problems = nil
		told := eventLog{backlog: 10}
		texts = append(texts, Report(status, Frame{Now: now}), append(told.news(status), awaited(status, now)...).String(), stateLine(status))
	}
	for _, text := range texts {
		require.Contains(t, text, "forged")
		require.NotRegexp(t, "\x1b]|\a|\u202e|\r", text)
	}
}
