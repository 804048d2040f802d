// Package kube is how Stagger reads and changes a Kubernetes cluster.
//
// Begin with Fleet, which turns a cluster's name into a Cluster and checks that it is the one that the rollout pinned.
// Surveys read a Cluster through its caches (caches.go), under a context from cache.Observe that tells them when to look
// again. A cache shows every write made through the same Cluster (writes.go), and gives an error in place of data that a
// broken watch has left stale. Permanent tells the errors that halt a rollout from outages, which are waited out.
//
// The rest is what every tier kind needs. Judge says whether a pod is available, and Explain reports why not. Budgets
// foretells what an eviction would meet, and StopPod makes one. PatchIfUnchanged and EditLive write other objects, and
// Entries stores what a rollback needs in the rollout's Record.
package kube
