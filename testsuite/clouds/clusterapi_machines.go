package clouds

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/testsuite/sandbox"
)

const deploymentLabel = "cluster.x-k8s.io/deployment-name"

// reconcileDeployment makes the set of the deployment's template the newest, and stops the others creating machines.
// The Machines get no UpToDate condition, as on releases before 1.9.
func (c *ClusterAPI) reconcileDeployment(ctx context.Context, d *deployment) error {
	object, err := c.deployments.Get(ctx, d.name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	version, _ := strconv.Atoi(field(*object, "spec", "template", "spec", "infrastructureRef", "name"))
	if !d.sets[version] {
		err := c.sets.create(ctx, `{"metadata": {"name": %q, "labels": {%q: %q}}, "spec": {"template": %s}}`,
			d.set(version), deploymentLabel, d.name, c.template(d, version))
		if err != nil {
			return err
		}
		d.sets[version] = true
	}
	if d.creating != version {
		d.creating = version
		d.revisions++
	}
	revision := fmt.Sprintf(`{"metadata": {"annotations": {"machinedeployment.clusters.x-k8s.io/revision": "%d"}}}`, d.revisions)
	errs := []error{c.sets.patch(ctx, d.set(version), "%s", revision)}
	for other := range d.sets {
		errs = append(errs, c.sets.patch(ctx, d.set(other),
			`{"metadata": {"annotations": {"cluster.x-k8s.io/disable-machine-create": "%t"}}}`, other != version))
	}
	if err := errors.Join(append(errs, c.deployments.patch(ctx, d.name, "%s", revision))...); err != nil {
		return err
	}
	return c.deployments.setStatus(ctx, d.name, `{"observedGeneration": %d}`, object.GetGeneration())
}

// reconcileMachines creates a replacement only once its predecessor is gone, as the real controllers do.
func (c *ClusterAPI) reconcileMachines(ctx context.Context, d *deployment, machines []unstructured.Unstructured) error {
	var errs []error
	for _, machine := range machines {
		if machine.GetLabels()[deploymentLabel] == d.name {
			errs = append(errs, c.reconcileMachine(ctx, d, machine))
		}
	}
	if len(errs) < len(d.Zones) {
		errs = append(errs, c.scaleUp(ctx, d))
	}
	return errors.Join(errs...)
}

func (c *ClusterAPI) reconcileMachine(ctx context.Context, d *deployment, machine unstructured.Unstructured) error {
	name := machine.GetName()
	born, starting := c.born[name]
	switch {
	case machine.GetDeletionTimestamp() != nil:
		return c.finalize(ctx, c.machines, name)
	case !starting, time.Since(born) < c.Boot:
		return nil
	case field(machine, "status", "nodeRef", "name") != "":
		return c.followBoot(ctx, name)
	case c.broken != "":
		return c.reportUnready(ctx, name, "InfrastructureReady", c.broken)
	}
	return c.join(ctx, d, name, machine.GetLabels()[VersionLabel], c.register)
}

// followBoot makes a machine Available once its node is Ready. Like the real controller, it knows nothing of taints and agents.
func (c *ClusterAPI) followBoot(ctx context.Context, name string) error {
	switch {
	case !c.isUp(name) && !c.booting[name].ready:
		return c.reportUnready(ctx, name, "NodeHealthy", "* Node.Ready: Kubelet stopped posting node status.")
	case c.closedGate != "":
		return c.reportUnready(ctx, name, "Ready", "* Gate: "+c.closedGate)
	}
	return c.reportUp(ctx, name)
}

func (c *ClusterAPI) reportUnready(ctx context.Context, name, condition, message string) error {
	conditions := fmt.Sprintf(`{"type": %q, "status": "False", "reason": "NotReady", "message": %q}`, condition, message)
	if c.version != "v1beta1" {
		conditions += `, {"type": "Available", "status": "False", "reason": "NotReady"}`
	}
	return c.machines.setStatus(ctx, name, `{"conditions": [%s]}`, conditions)
}

func (c *ClusterAPI) reportUp(ctx context.Context, name string) error {
	conditions := `{"type": "Ready", "status": "True"}`
	if c.version != "v1beta1" {
		conditions += `, {"type": "Available", "status": "True"}`
	}
	if err := c.machines.setStatus(ctx, name, `{"conditions": [%s]}`, conditions); err != nil {
		return err
	}
	delete(c.born, name)
	return nil
}

// scaleUp creates a machine, unless the preflight checks fail. The set then says why.
func (c *ClusterAPI) scaleUp(ctx context.Context, d *deployment) error {
	held := c.controlPlane.preflight(c.kubernetesOf(d.creating))
	if held != d.held {
		const scalingUp = `{"conditions": [{"type": "ScalingUp", "status": "True", "message": %q}]}`
		if err := c.sets.setStatus(ctx, d.set(d.creating), scalingUp, held); err != nil {
			return err
		}
		d.held = held
	}
	if held != "" {
		return nil
	}
	_, err := c.createMachine(ctx, d)
	return err
}

func (c *ClusterAPI) createMachine(ctx context.Context, d *deployment) (string, error) {
	name := d.name + "-" + suffix()
	c.born[name] = time.Now()
	return name, c.machines.create(ctx, `{"metadata": {"name": %q, "finalizers": ["machine.cluster.x-k8s.io"],
		"labels": {%q: %q, "cluster.x-k8s.io/set-name": %q, %q: "%d"}}, "spec": {"failureDomain": %q}}`,
		name, deploymentLabel, d.name, d.set(d.creating), VersionLabel, d.creating, d.Zones[0])
}

// join gives a machine its node, by way of add.
func (c *ClusterAPI) join(ctx context.Context, d *deployment, name, version string, add func(context.Context, sandbox.Node) error) error {
	if err := c.reportUnready(ctx, name, "NodeHealthy", "Waiting for a Node with spec.providerID sandbox://"+name+" to exist"); err != nil {
		return err
	}
	if err := c.machines.patch(ctx, name, `{"spec": {"providerID": "sandbox://%s"}}`, name); err != nil {
		return err
	}
	if err := add(ctx, c.node(name, d.Name, d.Zones[0], version, nil)); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return c.machines.setStatus(ctx, name, `{"phase": "Running", "nodeRef": {"name": %q}}`, name)
}
