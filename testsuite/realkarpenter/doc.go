// Package realkarpenter runs the real Karpenter, with its kwok provider, beside a sandbox. It needs Linux and root, because
// Karpenter listens on every interface and so runs only in a network namespace.
//
// Begin with Isolate, and with Site, which is one test's share of a Karpenter. The kwok provider creates Nodes and does no
// more, so boot_linux.go plays their kubelet and the node-lifecycle controller, and the sandbox runs their pods.
package realkarpenter
