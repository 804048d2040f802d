// Package realnodes gives a sandbox nodes that run a real kubelet, containerd and crun, and a registry for the images
// that a test builds. It needs Linux and root.
//
// The tests run in namespaces of their own, and each node in further ones, so everything ends with the test binary.
// Cgroups and kernel settings are read-only there. So nothing on the machine changes, and no resource limit is enforced.
//
//	func TestMain(m *testing.M) {
//		realnodes.Isolate()
//		m.Run()
//	}
package realnodes
