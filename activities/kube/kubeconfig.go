package kube

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"stagger.dev/stagger/config"
)

// kubeconfig is the merged kubeconfig, read again whenever one of its files changes.
type kubeconfig struct {
	rules *clientcmd.ClientConfigLoadingRules

	mu     sync.Mutex
	files  []fs.FileInfo
	merged *clientcmdapi.Config
}

// access is all that decides how a cluster is reached. The zero value stands for the pod's own service account.
type access struct {
	server *clientcmdapi.Cluster
	user   *clientcmdapi.AuthInfo
}

func newKubeconfig(path string) *kubeconfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	rules.MigrationRules = nil
	rules.WarnIfAllMissing = false
	return &kubeconfig{rules: rules}
}

func (k *kubeconfig) load() (*clientcmdapi.Config, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	paths := k.rules.GetLoadingPrecedence()
	var files []fs.FileInfo
	for _, path := range paths {
		if file, err := os.Stat(path); err == nil {
			files = append(files, file)
		}
	}
	if k.merged != nil && slices.EqualFunc(files, k.files, unchanged) {
		return k.merged, nil
	}
	merged, err := k.rules.Load()
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig %s: %s", strings.Join(paths, ", "), loadProblem(err))
	}
	k.files, k.merged = files, merged
	return merged, nil
}

func unchanged(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.ModTime().Equal(b.ModTime()) && a.Size() == b.Size()
}

// loadProblem words why a kubeconfig can't be read. It leaves out the parser's own words, which may quote the file
// and so a credential.
func loadProblem(err error) string {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "no such file"
	case strings.Contains(err.Error(), fs.ErrPermission.Error()):
		return fs.ErrPermission.Error()
	}
	return "it is not valid" + regexp.MustCompile(`: line \d+`).FindString(err.Error()) + "; `kubectl config view` says why"
}

func (k *kubeconfig) access(entry config.Cluster) (access, error) {
	if entry.InCluster {
		return access{}, nil
	}
	file, err := k.load()
	if err != nil {
		return access{}, err
	}
	name := contextOf(entry)
	context := file.Contexts[name]
	if context == nil {
		return access{}, fmt.Errorf("the kubeconfig has no context %q: add it, or correct the cluster's `context` in the settings", name)
	}
	server := file.Clusters[context.Cluster]
	if server == nil || server.Server == "" {
		return access{}, fmt.Errorf("the kubeconfig has no server for the context %q: add its cluster %q", name, context.Cluster)
	}
	return access{server: server, user: file.AuthInfos[context.AuthInfo]}, nil
}

func (a access) restConfig() (*rest.Config, error) {
	if a.server == nil {
		return rest.InClusterConfig()
	}
	const name = "selected"
	file := clientcmdapi.NewConfig()
	file.Clusters[name] = a.server.DeepCopy()
	file.Contexts[name] = &clientcmdapi.Context{Cluster: name}
	if a.user != nil {
		file.AuthInfos[name] = a.user.DeepCopy()
		file.Contexts[name].AuthInfo = name
	}
	return clientcmd.NewNonInteractiveClientConfig(*file, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
}
