package referee

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/testsuite/sandbox"
)

func TestAGapIsClosedWithTheEventsThatAWatchSaw(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	cluster := sandbox.New(t, sandbox.Options{})
	namespace := cluster.Namespace(t)
	require.NoError(t, cluster.Deploy(ctx, namespace, sandbox.StatefulSet("db", 2), sandbox.Deployment("api", 1)))
	watching := Watch(t, cluster, namespace)
	absent := &Referee{cluster: cluster, recorders: recorders(cluster, namespace, nil)}
	for _, recorder := range absent.recorders {
		require.NoError(t, recorder.begin(ctx))
	}
	began := watching.Mark(t)

	require.NoError(t, cluster.SetImage(ctx, namespace, "statefulset/db", "app:2"))
	require.NoError(t, cluster.Client.AppsV1().Deployments(namespace).Delete(ctx, "api", metav1.DeleteOptions{}))
	_, err := cluster.WaitPods(ctx, namespace, "app=db", 2, sandbox.IsReady, sandbox.Runs("app:2"))
	require.NoError(t, err)
	ended := watching.Mark(t)
	for _, recorder := range absent.recorders {
		require.NoError(t, recorder.closeGap(ctx))
		// A timeline waits for whatever the controllers write afterwards.
		watching.running.Go(func() { recorder.run(ctx) })
	}

	story := func(r *Referee) (lines []string) {
		for _, event := range r.Seen(t).Until(ended).Since(began) {
			if !event.Initial {
				lines = append(lines, fmt.Sprint(event.Moment, event.Resource, event.Object.GetName(), event.Deleted))
			}
		}
		return lines
	}
	require.Equal(t, []string{"db-1", "db-0"}, absent.Seen(t).Disrupted("app=db"))
	require.Equal(t, story(watching), story(absent))
}
