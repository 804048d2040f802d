package harness

import (
	"slices"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Record returns the rollback record of the test's plan, or nil.
func (s *Stagger) Record() *corev1.ConfigMap {
	s.tb.Helper()
	records, err := s.Cluster.Client.CoreV1().ConfigMaps("").List(s.tb.Context(), metav1.ListOptions{LabelSelector: "stagger.dev/record"})
	require.NoError(s.tb, err)
	at := slices.IndexFunc(records.Items, func(record corev1.ConfigMap) bool { return record.Annotations["stagger.dev/rollout"] == s.Name })
	if at < 0 {
		return nil
	}
	return &records.Items[at]
}

// DeleteRecord deletes the rollback record of the test's plan, and returns a function that puts a copy back.
func (s *Stagger) DeleteRecord() (putBack func()) {
	s.tb.Helper()
	record := s.Record()
	require.NotNil(s.tb, record, "there is no rollback record")
	client := s.Cluster.Client.CoreV1().ConfigMaps(record.Namespace)
	require.NoError(s.tb, client.Delete(s.tb.Context(), record.Name, metav1.DeleteOptions{}))
	return func() {
		s.tb.Helper()
		record.UID, record.ResourceVersion = "", ""
		_, err := client.Create(s.tb.Context(), record, metav1.CreateOptions{})
		require.NoError(s.tb, err)
	}
}
