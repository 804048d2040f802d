package drain

import (
	"context"

	corev1 "k8s.io/api/core/v1"
)

// Tenants returns the pods that a drain of a node has yet to evict.
func (d *Drain) Tenants(ctx context.Context, node string) (pods []*corev1.Pod, err error) {
	residents, err := d.evictableOn(ctx, node)
	for _, r := range residents {
		if !terminating(r.pod) {
			pods = append(pods, r.pod)
		}
	}
	return pods, err
}
