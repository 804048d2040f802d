package kube_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
)

func TestOnlyThePodThatWasJudgedIsStopped(t *testing.T) {
	t.Parallel()
	const (
		judged      = `{"uid":"old"}`
		successor   = `{"uid":"new"}`
		terminating = `{"uid":"old","deletionTimestamp":"2026-01-01T12:00:00Z"}`
	)
	for behaviour, c := range map[string]struct {
		// reads is the pod's metadata in each answer, of which the last repeats. With none, the pod is gone.
		reads    []string
		rule     kube.BudgetRule
		conflict bool
		write    string
		want     kube.RemovalResult
	}{
		"it is evicted":                        {reads: []string{judged}, write: http.MethodPost, want: kube.Removed},
		"it is deleted if budgets don't count": {reads: []string{judged}, rule: kube.IgnoreBudgets, write: http.MethodDelete, want: kube.Removed},
		"one that is gone spends no budget":    {want: kube.Gone},
		"nor does one that is terminating":     {reads: []string{terminating}, want: kube.Gone},
		"its successor is spared":              {reads: []string{successor}, want: kube.Gone},
		"so is one that comes after the read":  {reads: []string{judged, successor}, conflict: true, write: http.MethodPost, want: kube.Gone},
		"a lost race is tried again later":     {reads: []string{judged}, conflict: true, write: http.MethodPost, want: kube.Refused},
	} {
		t.Run(behaviour, func(t *testing.T) {
			var reads atomic.Int32
			var write atomic.Value
			write.Store("")
			cluster := connect(t, servedBy(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				switch {
				case !strings.Contains(r.URL.Path, "/pods/"):
					identify(w, "cluster")
				case r.Method != http.MethodGet:
					write.Store(r.Method)
					body, _ := io.ReadAll(r.Body)
					assert.Contains(t, string(body), "old", "the UID is the request's precondition")
					if c.conflict {
						w.WriteHeader(http.StatusConflict)
						fmt.Fprint(w, `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Conflict","code":409}`)
					}
				case len(c.reads) == 0:
					w.WriteHeader(http.StatusNotFound)
				default:
					fmt.Fprintf(w, `{"apiVersion":"v1","kind":"Pod","metadata":{"namespace":"shop","name":"db-0",%s}`,
						c.reads[min(int(reads.Add(1)), len(c.reads))-1][1:])
				}
			}))

			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db-0", UID: "old"}}
			removal, err := cluster.StopPod(t.Context(), pod, c.rule)

			require.NoError(t, err)
			assert.Equal(t, c.want, removal.Result)
			assert.Equal(t, c.write, write.Load())
		})
	}
}

func TestAPodIsReadLiveWithOnlyTheRightToList(t *testing.T) {
	t.Parallel()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db-0", UID: "old"}}
	cluster := connect(t, servedBy(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case strings.Contains(r.URL.Path, "/pods/"):
			w.WriteHeader(http.StatusForbidden)
		case r.URL.Query().Get("fieldSelector") == "metadata.name=db-0":
			fmt.Fprint(w, `{"apiVersion":"v1","kind":"PodList","items":[{"metadata":{"name":"db-0","uid":"old"}}]}`)
		default:
			identify(w, "cluster")
		}
	}))

	live, err := cluster.LivePod(t.Context(), pod)

	require.NoError(t, err)
	require.Equal(t, pod.UID, live.UID)
}
