package apps_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func web() *apps.Workload {
	w := apps.Of(&appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: template("app:1")}})
	w.Template.Spec.InitContainers = []corev1.Container{{Name: "init", Image: "init:1"}}
	return w
}

func TestAnImagesPatchHasOnlyWhatDiffers(t *testing.T) {
	require.Nil(t, web().ImagesPatch(plan.Images{"app": "app:1", "unknown": "x"}))
	require.JSONEq(t, `{"spec":{"template":{"spec":{"initContainers":[{"name":"init","image":"init:2"}]}}}}`,
		string(web().ImagesPatch(plan.Images{"app": "app:1", "init": "init:2"})))
}

func TestAPlanRestartsAWorkloadOnce(t *testing.T) {
	w, restart := web(), &plan.Workloads{Restart: true}
	require.JSONEq(t, `{"spec":{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":"2026-01-01T12:00:00Z"}}}}}`,
		string(w.Edit(restart, now).Patch))

	w.Template.Annotations = map[string]string{"kubectl.kubernetes.io/restartedAt": "2026-01-01T12:00:00Z"}
	require.Nil(t, w.Edit(restart, now).Patch)
}

func TestASwitchOfStrategyClearsRollingUpdate(t *testing.T) {
	require.JSONEq(t, `{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}`, string(web().StrategyPatch(apps.Recreate)))
	require.JSONEq(t, `{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null}}}`,
		string(apps.Of(&appsv1.DaemonSet{}).StrategyPatch(apps.OnDelete)))
}

func TestTheZoneToWhichATemplateIsPinned(t *testing.T) {
	in := func(zones ...string) corev1.NodeSelectorTerm {
		return corev1.NodeSelectorTerm{MatchExpressions: oneOf("zone", zones...)}
	}
	for behaviour, c := range map[string]struct {
		spec corev1.PodSpec
		want string
	}{
		"none by default":               {corev1.PodSpec{}, ""},
		"that of its node selector":     {corev1.PodSpec{NodeSelector: map[string]string{"zone": "a"}}, "a"},
		"that of all its alternatives":  {corev1.PodSpec{Affinity: requiring(in("a"), in("a"))}, "a"},
		"none if they differ":           {corev1.PodSpec{Affinity: requiring(in("a"), in("b"))}, ""},
		"none if one allows several":    {corev1.PodSpec{Affinity: requiring(in("a", "b"))}, ""},
		"none if one allows every zone": {corev1.PodSpec{Affinity: requiring(in("a"), corev1.NodeSelectorTerm{})}, ""},
	} {
		w := web()
		w.Template.Spec = c.spec
		require.Equal(t, c.want, w.PinnedZone("zone"), behaviour)
	}
}

func TestAContainerThatNoWorkloadHasIsRefusedWithAHint(t *testing.T) {
	var preview rollout.Preview
	apps.RefuseUnknownContainers(&preview, "images", plan.Images{"ap": "app:2"}, nil)
	apps.RefuseUnknownContainers(&preview, "images", plan.Images{"app": "app:2", "init": "init:2"}, []*apps.Workload{web()})
	require.Empty(t, preview.Problems)

	apps.RefuseUnknownContainers(&preview, "images", plan.Images{"ap": "app:2"}, []*apps.Workload{web()})
	require.Len(t, preview.Problems, 1)
	require.Regexp(t, `^images: no workload has a container named "ap"; .*app`, preview.Problems[0])
}

func TestAWorkloadThatACacheLacksIsNil(t *testing.T) {
	require.Nil(t, apps.Of((*appsv1.StatefulSet)(nil)))
	require.Nil(t, apps.Of((*appsv1.Deployment)(nil)))
	require.Nil(t, apps.Of((*appsv1.DaemonSet)(nil)))
}
