// Package kube is how Stagger reads and changes a Kubernetes cluster.
//
// A Fleet turns a cluster's name into a Cluster, and checks that it is the one that the rollout pinned. Surveys read a
// Cluster through its caches, under a context from cache.Observe that tells them when to look again. A cache shows every
// write made through the same Cluster, and gives an error in place of data that a broken watch has left stale.
// Permanent tells the errors that halt a rollout from outages, which are waited out.
package kube
