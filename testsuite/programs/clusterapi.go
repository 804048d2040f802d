package programs

// ClusterAPI is Cluster API's core controllers. Their first build takes minutes.
func ClusterAPI() Bundle {
	return Bundle{
		Name:     "cluster-api",
		Pinned:   true,
		Programs: map[string]string{"cluster-api": "sigs.k8s.io/cluster-api/core"},
		Module:   "cluster-api",
	}
}
