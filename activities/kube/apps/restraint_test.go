package apps

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/rollout"
)

// stored is a workload as the API server has it.
type stored struct {
	t    *testing.T
	json []byte
}

func store(t *testing.T, kind, spec string) *stored {
	return &stored{t, []byte(`{"apiVersion": "apps/v1", "kind": "` + kind + `", "metadata": {"name": "db"}, "spec": ` + spec + `}`)}
}

func (s *stored) workload() *Workload {
	var object unstructured.Unstructured
	require.NoError(s.t, object.UnmarshalJSON(s.json))
	w, err := Decode(&object)
	require.NoError(s.t, err)
	return w
}

func (s *stored) merge(patch []byte) {
	var err error
	s.json, err = jsonpatch.MergePatch(s.json, patch)
	require.NoError(s.t, err)
}

func (s *stored) restrain(restraint Restraint) {
	s.merge(rollout.Pack(s.workload().restraining(restraint, "holder")))
}

// release returns the spec that is left.
func (s *stored) release() string {
	s.restrain(Free)
	s.merge(rollout.Pack(s.workload().unmarking()))
	assert.Empty(s.t, s.workload().Object.GetLabels())
	assert.Empty(s.t, s.workload().Object.GetAnnotations())
	var object struct{ Spec json.RawMessage }
	require.NoError(s.t, json.Unmarshal(s.json, &object))
	return string(object.Spec)
}

func TestASetShowsItsOwnStrategyUnderEachRestraintAndGetsItBack(t *testing.T) {
	for _, c := range []struct {
		kind, strategy string
		partition      int
	}{
		{StatefulSet, `{"type": "RollingUpdate"}`, 0},
		{StatefulSet, `{"type": "RollingUpdate", "rollingUpdate": {"partition": 0}}`, 0},
		{StatefulSet, `{"type": "RollingUpdate", "rollingUpdate": {"partition": 2, "maxUnavailable": "30%"}}`, 2},
		{DaemonSet, `{"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}`, 0},
	} {
		for _, restraints := range [][]Restraint{{Withheld}, {Driven}, {Withheld, Driven}, {Withheld, Driven, Withheld}} {
			spec := `{"updateStrategy": ` + c.strategy + `}`
			set := store(t, c.kind, spec)
			for _, restraint := range restraints {
				set.restrain(restraint)
				w := set.workload()
				assert.True(t, w.Has(restraint), "%s %v", spec, restraints)
				assert.Equal(t, RollingUpdate, w.Strategy)
				assert.Equal(t, c.partition, w.Partition())
			}
			assert.JSONEq(t, spec, set.release(), "%v", restraints)
		}
	}
}

func TestWhatADeployToolChangesInAWithheldSetsStrategyIsKept(t *testing.T) {
	set := store(t, StatefulSet, `{"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}}}`)
	set.restrain(Withheld)
	set.merge([]byte(`{"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": 2}}}}`))
	set.restrain(Driven)
	assert.JSONEq(t, `{"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0, "maxUnavailable": 2}}}`, set.release())
}

func TestARestraintThatWasOverwrittenIsNoneThoughItsMarkIsThere(t *testing.T) {
	for kind, overwrite := range map[string]string{
		Deployment:  `{"paused": false}`,
		StatefulSet: `{"updateStrategy": {"rollingUpdate": {"partition": 0}}}`,
		DaemonSet:   `{"updateStrategy": {"type": "RollingUpdate"}}`,
	} {
		object := store(t, kind, `{}`)
		object.restrain(Withheld)
		require.True(t, object.workload().Has(Withheld), kind)
		object.merge([]byte(`{"spec": ` + overwrite + `}`))
		assert.Equal(t, Free, object.workload().Restraint(), kind)
	}
}

func TestSomebodyElsesPauseOrOnDeleteIsNoRestraintAndNeedsNone(t *testing.T) {
	for kind, spec := range map[string]string{Deployment: `{"paused": true}`, StatefulSet: `{"updateStrategy": {"type": "OnDelete"}}`} {
		w := store(t, kind, spec).workload()
		assert.Equal(t, Free, w.Restraint(), kind)
		assert.False(t, w.NeedsRestraint(), kind)
	}
}

func TestUnmarkingGivesUpOnlyTheRestraintsFields(t *testing.T) {
	w := store(t, Deployment, `{}`).workload()
	w.Object.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "helm"}, {Manager: restraintManager}, {Manager: "stagger"}})
	assert.Equal(t, []metav1.ManagedFieldsEntry{{Manager: "helm"}, {Manager: "stagger"}}, w.unmarking().Metadata.ManagedFields)
}
