package chaos

import (
	"fmt"
	"os"

	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// otherCluster is how a halt says that the kubeconfig has been switched.
const otherCluster = "not the cluster in which this rollout began"

// switchContext points the workers' kubeconfig at the decoy for a while, under the same names.
func (r *run) switchContext(last func()) error {
	own, err := os.ReadFile(r.proxy.kubeconfig)
	if err != nil {
		return err
	}
	other, err := os.ReadFile(r.decoy.Kubeconfig)
	if err != nil {
		return err
	}
	r.note(switchContext, "")
	if err := replaceFile(r.proxy.kubeconfig, other); err != nil {
		return err
	}
	last()
	return replaceFile(r.proxy.kubeconfig, own)
}

func replaceFile(path string, content []byte) error {
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// rightCluster holds if the decoy's audit log shows that Stagger did no more there than ask which cluster it is.
func (r *run) rightCluster() referee.Rule {
	return referee.Rule{Name: "the right cluster", Judge: func(referee.Timeline) (string, error) {
		requests, err := r.decoy.Requests(sandbox.StaggerUser)
		for _, request := range requests {
			if request.IsWrite() || request.Namespace == r.Namespace {
				return "", fmt.Errorf("the other cluster was asked to %s %s", request.Verb, request.URI)
			}
		}
		return fmt.Sprint(len(requests), " requests to the other cluster, and no write"), err
	}}
}
