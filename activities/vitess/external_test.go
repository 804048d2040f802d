package vitess

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestATabletOverAnExternalMySQLIsKnownByItsPoolOrItsFlag(t *testing.T) {
	for tablet, external := range map[struct{ pool, line string }]bool{
		{"replica", "--init_shard=-"}:    false,
		{"", "--unmanaged=false"}:        false,
		{"replica", "--unmanaged=true"}:  true,
		{"", "vttablet --unmanaged --v"}: true,
		{"externalmaster", ""}:           true,
		{"externalrdonly", ""}:           true,
	} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{poolLabel: tablet.pool}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "vttablet", Args: []string{tablet.line}}}},
		}
		require.Equal(t, external, overExternalMySQL(pod) != nil, tablet)
	}
}
