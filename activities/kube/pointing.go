package kube

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// PointAt returns the variables that make a cluster the one that another program works in. The current context of the first
// kubeconfig wins, so it writes one with nothing else into a folder, and lists the user's own after it.
func (f *Fleet) PointAt(cluster, folder string) ([]string, error) {
	entry, _, err := f.find(cluster)
	if err != nil {
		return nil, err
	}
	variables := []string{"STAGGER_CLUSTER=" + cluster, "HELM_KUBEAPISERVER="}
	if entry.InCluster {
		// With no kubeconfig, a program takes its pod's service account.
		return append(variables, "STAGGER_CONTEXT=", "HELM_KUBECONTEXT=", "KUBECONFIG="+os.DevNull), nil
	}
	context, first := contextOf(entry), filepath.Join(folder, "kubeconfig")
	if err := clientcmd.WriteToFile(clientcmdapi.Config{CurrentContext: context}, first); err != nil {
		return nil, err
	}
	files := strings.Join(slices.Concat([]string{first}, f.kubeconfig.rules.GetLoadingPrecedence()), string(filepath.ListSeparator))
	return append(variables, "STAGGER_CONTEXT="+context, "HELM_KUBECONTEXT="+context, "KUBE_CTX="+context, "KUBECONFIG="+files), nil
}
