package replicated

import (
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config/system"
)

// A signature tells a system by the name of an image, or by the ports that one container lists.
type signature struct {
	kind   system.Kind
	images []string
	ports  []int32
}

var signatures = []signature{
	{system.Etcd, []string{"etcd"}, []int32{2379, 2380}},
	{system.Valkey, []string{"valkey", "valkey-cluster", "valkey-sentinel"}, nil},
	{system.Redis, []string{"redis", "redis-cluster", "redis-sentinel", "redis-stack-server"}, []int32{6379}},
	{system.Patroni, []string{"patroni", "timescaledb-ha"}, []int32{8008, 5432}},
	{system.MongoDB, []string{"mongo", "mongodb", "mongodb-community-server", "percona-server-mongodb"}, []int32{27017}},
	{system.Kafka, []string{"kafka", "cp-kafka", "cp-server"}, nil},
}

// Recognise says which system a set seems to run. A set that an operator looks after, or that has a single pod, needs no
// annotation, and so is none.
func Recognise(set *appsv1.StatefulSet) (kind system.Kind, found bool) {
	if kube.OperatorOf(set) != "" || *set.Spec.Replicas < 2 {
		return "", false
	}
	for _, matches := range []func(signature, corev1.Container) bool{signature.hasImage, signature.hasPorts} {
		for _, container := range set.Spec.Template.Spec.Containers {
			if at := slices.IndexFunc(signatures, func(s signature) bool { return matches(s, container) }); at >= 0 {
				return signatures[at].kind, true
			}
		}
	}
	return "", false
}

func (s signature) hasImage(container corev1.Container) bool {
	withoutDigest, _, _ := strings.Cut(container.Image, "@")
	name, _, _ := strings.Cut(path.Base(withoutDigest), ":")
	return slices.Contains(s.images, name)
}

func (s signature) hasPorts(container corev1.Container) bool {
	lacks := func(port int32) bool {
		return !slices.ContainsFunc(container.Ports, func(listed corev1.ContainerPort) bool { return listed.ContainerPort == port })
	}
	return len(s.ports) > 0 && !slices.ContainsFunc(s.ports, lacks)
}
