package activities

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func TestACanaryFailsOnlyAfterAnUnbrokenBlockage(t *testing.T) {
	blocked := rollout.Sighting{Survey: rollout.Survey{Blocker: &rollout.Blocker{WaitsFor: "a pod"}}}
	outage := blind(rollout.Cluster{}, errors.New("no route"))
	for behaviour, test := range map[string]struct {
		// minutes has a sighting for each minute. The timeout is two.
		minutes []rollout.Sighting
		fails   bool
	}{
		"blocked for the whole timeout":     {[]rollout.Sighting{blocked, blocked, blocked}, true},
		"blocked for less":                  {[]rollout.Sighting{{}, blocked, blocked}, false},
		"a recovery gives a full timeout":   {[]rollout.Sighting{blocked, {}, blocked, blocked}, false},
		"an outage is no blockage":          {[]rollout.Sighting{outage, outage, outage}, false},
		"an outage breaks a blockage, also": {[]rollout.Sighting{blocked, outage, blocked}, false},
	} {
		var timer blockage
		var failure *rollout.Failure
		for i, sighting := range test.minutes {
			failure = timer.see(sighting, time.Duration(i)*time.Minute, 2*time.Minute)
		}
		assert.Equal(t, test.fails, failure != nil, behaviour)
	}
}

func TestAWaitForALockEndsOnlyWithNews(t *testing.T) {
	outage, forbidden := errors.New("no route"), rollout.Fail("", "forbidden")
	for behaviour, test := range map[string]struct {
		known, waitsFor string
		err             error
		watched         time.Duration
		news            bool
	}{
		"the locks are taken":            {known: "rival", news: true},
		"a first wait":                   {waitsFor: "rival", news: true},
		"the same wait, however long":    {known: "rival", waitsFor: "rival", watched: time.Hour},
		"another wait":                   {known: "rival", waitsFor: "a third", news: true},
		"a first outage":                 {err: outage, news: true},
		"an outage in other words":       {known: "an outage", err: outage},
		"an outage that must be counted": {known: "an outage", err: outage, watched: 10 * time.Second, news: true},
		"a permanent failure":            {known: "rival", err: forbidden, news: true},
	} {
		locked, news := lockAnswer(rollout.LockRequest{Known: test.known}, test.waitsFor, test.err, test.watched)
		assert.Equal(t, test.news, news, behaviour)
		patient := locked.Blocker != nil && locked.Blocker.Patient
		assert.Equal(t, test.waitsFor != "", patient, "%s: only a rival's lock counts against no timeout", behaviour)
	}
}

func TestAWaitForALockEndsAtItsLimitAndOneThatOnlyWaitsClaimsNoLock(t *testing.T) {
	limited := rollout.LockRequest{Known: "rival", Limit: time.Minute}
	_, news := lockAnswer(limited, "rival", nil, time.Minute-time.Second)
	assert.False(t, news)
	_, news = lockAnswer(limited, "rival", nil, time.Minute)
	assert.True(t, news)
	locked, _ := lockAnswer(rollout.LockRequest{Known: "rival", OnlyWait: true}, "", nil, 0)
	assert.Equal(t, rollout.Locked{Free: true}, locked)
}

func TestALookBackJudgesACheckup(t *testing.T) {
	down := rollout.Ailment{Unit: "web", Object: rollout.Object{Name: "web-1"}, WaitsFor: "web-1 to be ready"}
	hopeless := down
	hopeless.Hopeless = true
	lost := rollout.Fail("web", "it was deleted")
	one := func(ailment rollout.Ailment, of int) rollout.Checkup {
		return rollout.Checkup{Units: of, Ailing: []rollout.Ailment{ailment}}
	}
	for behaviour, test := range map[string]struct {
		checkup    rollout.Checkup
		confirming bool
		skip       []string
		answer     rollout.LookedBack
		failed     *failedUnit
	}{
		"a confirmation waits for one unit of many": {checkup: one(down, 100), confirming: true, answer: rollout.LookedBack{WaitsFor: down.WaitsFor}},
		"a watch does not":                          {checkup: one(down, 100)},
		"a watch reports one of a few":              {checkup: one(down, 3), answer: rollout.LookedBack{WaitsFor: down.WaitsFor}},
		"a hopeless unit fails a watch":             {checkup: one(hopeless, 100), failed: &failedUnit{Ailment: hopeless}},
		"unless its pod is skipped":                 {checkup: one(hopeless, 1), skip: []string{"web-1"}},
		"a lost change fails a confirmation":        {checkup: rollout.Checkup{Lost: lost}, confirming: true, answer: rollout.LookedBack{Failure: lost}},
		"a watch leaves a lost change for later":    {checkup: rollout.Checkup{Lost: lost}},
	} {
		tier := tierHealth{request: rollout.Request{Skip: test.skip}, confirming: test.confirming}
		answer, failed := tier.judge(test.checkup, 0)
		assert.Equal(t, test.answer, answer, behaviour)
		assert.Equal(t, test.failed, failed, behaviour)
	}
}

func TestAnOutageTimesOutOnlyAConfirmationAndOnlyIfUnbroken(t *testing.T) {
	outage := errors.New("no route")
	request := rollout.Request{Tier: plan.Tier{ProgressTimeout: plan.Duration(time.Minute)}}
	watch, confirmation := tierHealth{request: request}, tierHealth{request: request, confirming: true}
	require.True(t, watch.judgeUnread(outage, 0).Healthy())
	require.True(t, watch.judgeUnread(outage, time.Hour).Healthy())

	require.Contains(t, confirmation.judgeUnread(outage, 0).WaitsFor, "an outage")
	confirmation.judge(rollout.Checkup{}, 30*time.Second)
	require.Nil(t, confirmation.judgeUnread(outage, time.Minute).Failure)
	require.True(t, confirmation.judgeUnread(outage, 2*time.Minute).Failure.TimedOut)
}
