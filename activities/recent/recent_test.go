package recent

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// crowd has one caller ask, and eight more come while it waits a second for its answer. It returns what those were given.
func crowd(first context.Context, maxAge time.Duration, answer func(question int) (int, error)) (values []int, errs []error, asked int) {
	var r Answers[string, int]
	ask := func() (int, error) {
		asked++
		time.Sleep(time.Second)
		return answer(asked)
	}
	go func() { _, _ = r.Share(first, "gate", maxAge, ask) }()
	values, errs = make([]int, 8), make([]error, 8)
	time.Sleep(100 * time.Millisecond)
	for i := range values {
		go func() { values[i], errs[i] = r.Share(context.Background(), "gate", maxAge, ask) }()
	}
	time.Sleep(time.Minute)
	synctest.Wait()
	return values, errs, asked
}

func TestASharedAnswerIsNeverOlderThanItsCallerAllows(t *testing.T) {
	for maxAge, wanted := range map[time.Duration]int{0: 2, 50 * time.Millisecond: 2, 200 * time.Millisecond: 1} {
		synctest.Test(t, func(t *testing.T) {
			values, _, asked := crowd(t.Context(), maxAge, func(question int) (int, error) { return question, nil })
			require.Equal(t, wanted, asked, "at most %s old", maxAge)
			for _, value := range values {
				require.Equal(t, wanted, value)
			}
		})
	}
}

func TestAFailureIsSharedUnlessItsCallerGaveUp(t *testing.T) {
	silence := errors.New("no answer")
	failsOnce := func(question int) (int, error) {
		if question == 1 {
			return 0, silence
		}
		return question, nil
	}
	synctest.Test(t, func(t *testing.T) {
		_, errs, asked := crowd(t.Context(), 0, failsOnce)
		require.Equal(t, 1, asked)
		require.ErrorIs(t, errs[7], silence)

		impatient, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		_, errs, _ = crowd(impatient, 0, failsOnce)
		require.NoError(t, errors.Join(errs...))
	})
}

func TestAnAnswerIsAsOldAsItsQuestionAndAnErrorIsNotKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r Answers[string, int]
		asked := 0
		slowly := func() (int, error) {
			time.Sleep(time.Second)
			asked++
			return asked, nil
		}
		_, err := r.Get("key", time.Hour, func() (int, error) { return 0, errors.New("no answer") })
		require.Error(t, err)
		for i, maxAge := range []time.Duration{time.Hour, time.Second} {
			value, _ := r.Get("key", maxAge, slowly)
			require.Equal(t, i+1, value)
		}
		value, _ := r.Get("key", 2*time.Second, slowly)
		require.Equal(t, 2, value)
	})
}

func TestALateAnswerReplacesNoNewerOneAndAnUnusedOneIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r Answers[string, string]
		r.Put("key", "newer", time.Now())
		r.Put("key", "older", time.Now().Add(-time.Second))
		value, _ := r.Peek("key")
		require.Equal(t, "newer", value)

		time.Sleep(2 * forgetAfter)
		r.Put("other", "", time.Now())
		_, found := r.Peek("key")
		require.False(t, found)
	})
}
