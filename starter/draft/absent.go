package draft

import (
	"errors"
	"fmt"
	"strings"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/rollout"
)

// Absent words ErrNoWorkloads, and says where to look instead. everywhere has the workloads of all namespaces, or none if they
// may not be listed.
func Absent(n Namespace, everywhere []*apps.Workload) error {
	var namespaces, releasesHere []string
	for _, w := range everywhere {
		if n.covers(w.Object) {
			namespaces = append(namespaces, w.Target.Namespace)
		}
	}
	for _, w := range n.Workloads {
		releasesHere = append(releasesHere, kube.HelmRelease(w.Object))
	}
	namespaces, releasesHere = distinct(namespaces), distinct(releasesHere)
	if n.Release == "" {
		return emptyNamespace(n, namespaces)
	}
	sentences := []string{fmt.Sprintf("no workload in namespace %s of cluster %s belongs to a Helm release %s", n.Name, n.Origin.Cluster, n.Release)}
	if len(releasesHere) > 0 {
		sentences = append(sentences, "The releases there are: "+rollout.Enumerate(releasesHere, maxNamed))
	}
	if len(namespaces) > 0 {
		sentences = append(sentences, "That release is in namespace "+rollout.Enumerate(namespaces, maxNamed)+": "+
			n.Origin.stagger("init", "--release", n.Release, "-n", namespaces[0]))
	} else {
		sentences = append(sentences, "`helm list -A` lists the releases of all namespaces")
	}
	return errors.New(strings.Join(sentences, "\n"))
}

func emptyNamespace(n Namespace, others []string) error {
	advice := "name another with -n"
	if len(others) > 0 {
		advice = "name one that has with -n: " + rollout.Enumerate(others, maxNamed)
	}
	return fmt.Errorf("namespace %s of cluster %s has no StatefulSet, Deployment or DaemonSet; %s", n.Name, n.Origin.Cluster, advice)
}
