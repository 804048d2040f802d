package chaos

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func judgeRefunds(facts refundFacts) error {
	_, err := refundsExplained(facts).Judge(nil)
	return err
}

func TestARefundNeedsAFaultThatCanCutAnEvictionOff(t *testing.T) {
	const unexplained = "a budget stayed spent on db-0"
	db := []string{"db-0"}
	harmless := []faultKind{
		throttle, serverErrors, expireWatches, deletePod, blip, crashPod, warmUp, overtake, loseNode, scale, switchContext,
		pause, rival, rollBack, abort, lateCrash, lateOutage,
	}
	require.NoError(t, judgeRefunds(refundFacts{}))
	require.ErrorContains(t, judgeRefunds(refundFacts{refunded: db}), unexplained)
	require.ErrorContains(t, judgeRefunds(refundFacts{refunded: db, applied: harmless}), unexplained)
	for _, kind := range []faultKind{killWorker, loseResponses, freezeWorker, restartAPI, restartTemporal} {
		require.NoError(t, judgeRefunds(refundFacts{refunded: db, applied: []faultKind{pause, kind}}), kind)
	}
}

func TestOnlyAThawJustBeforeItExcusesAStaleEviction(t *testing.T) {
	thaw := time.Date(2026, time.January, 1, 12, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct {
		pod       string
		afterThaw time.Duration
		passes    bool
	}{
		"the worker was about to send it":      {"db-0", time.Second, true},
		"the worker had long been awake":       {"db-0", time.Minute, false},
		"the freeze had yet to end":            {"db-0", -time.Second, false},
		"one that needed no refund is no harm": {"web-0", time.Minute, true},
	} {
		t.Run(name, func(t *testing.T) {
			err := judgeRefunds(refundFacts{
				refunded: []string{"db-1", "db-0"}, stale: []staleEviction{{test.pod, thaw.Add(test.afterThaw)}},
				applied: []faultKind{killWorker, loseResponses, freezeWorker}, thaws: []time.Time{thaw},
			})
			if test.passes {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, "db-0 after that pod had been replaced")
			}
		})
	}
}

func TestOnlyAConflictOverTheUIDIsAStaleEviction(t *testing.T) {
	for _, test := range []struct {
		code  int
		body  string
		stale bool
	}{
		{http.StatusConflict, "the UID in the precondition (a) does not match the UID in record (b)", true},
		{http.StatusConflict, "Precondition failed: UID in precondition: a, UID in object meta: b", true},
		{http.StatusConflict, "the object has been modified; please apply your changes to the latest version", false},
		{http.StatusTooManyRequests, "Cannot evict pod as it would violate the pod's disruption budget.", false},
	} {
		response := answer(test.code, test.body)
		assert.Equal(t, test.stale, isForAnotherUID(response), test.body)
		passedOn, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, test.body, string(passedOn))
	}
}
