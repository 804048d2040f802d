package vtctld

import (
	"context"
	"errors"
	"strings"

	"vitess.io/vitess/go/vt/proto/vtctldata"
)

// Workflow is a VReplication workflow.
type Workflow struct {
	// Name starts with the target keyspace: "customer.move".
	Name, Type     string
	Source, Target string
	Running        bool
	// CuttingOver says that it is in the middle of switching writes.
	CuttingOver bool
}

// Touches reports whether the workflow reads or writes a keyspace.
func (w Workflow) Touches(keyspace string) bool { return w.Source == keyspace || w.Target == keyspace }

// Workflows lists the workflows of every keyspace. A keyspace with a primary down can't be asked: the list then comes
// with an error, and has the others.
func (c *Client) Workflows(ctx context.Context) ([]Workflow, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	keyspaces, err := c.api.GetKeyspaces(ctx, &vtctldata.GetKeyspacesRequest{})
	if err != nil {
		return nil, explain(c.name, "list keyspaces", err)
	}
	var (
		all      []Workflow
		failures []error
	)
	for _, keyspace := range keyspaces.Keyspaces {
		workflows, err := c.workflowsInto(ctx, keyspace.Name)
		all = append(all, workflows...)
		failures = append(failures, err)
	}
	return all, errors.Join(failures...)
}

// workflowsInto lists the workflows whose target is a keyspace.
func (c *Client) workflowsInto(ctx context.Context, keyspace string) ([]Workflow, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	answer, err := c.api.GetWorkflows(ctx, &vtctldata.GetWorkflowsRequest{Keyspace: keyspace})
	if err != nil {
		return nil, explain(c.name, "list the workflows of keyspace "+keyspace, err)
	}
	var workflows []Workflow
	for _, listed := range answer.Workflows {
		workflow := Workflow{
			Name: keyspace + "." + listed.Name, Type: listed.WorkflowType, Source: listed.GetSource().GetKeyspace(), Target: keyspace,
		}
		for _, streams := range listed.ShardStreams {
			for _, stream := range streams.Streams {
				workflow.Running = workflow.Running || stream.State != "Stopped"
				workflow.CuttingOver = workflow.CuttingOver || strings.HasSuffix(stream.Message, "for cutover")
			}
		}
		workflows = append(workflows, workflow)
	}
	return workflows, nil
}
