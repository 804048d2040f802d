package starter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/starter/draft"
)

// initChoice is what `stagger init` was asked to read.
type initChoice struct {
	namespace, release string
	nodes              bool
}

func initCommand() *cobra.Command {
	var choice initChoice
	cmd := &cobra.Command{
		Use:   "init [-n NAMESPACE] [--release NAME | --nodes]",
		Short: "Print a first plan for a namespace, a Helm release or the nodes",
		Long: `Print a commented plan for the workloads of a namespace, for those of a Helm release, or for the nodes.

Stateful workloads come before stateless ones, and an approval follows the first zone.
What you have to do first, and what was left out, is in the plan's comments and on standard error.
It changes nothing and needs no Temporal.`,
		Example: `  stagger init -n shop > plan.yaml
  stagger init -n shop --release shop > plan.yaml
  stagger init --nodes > plan.yaml`,
		Args:              takes(0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := choice.check(cmd); err != nil {
				return usageError(cmd, err)
			}
			drafted, err := choice.draft(cmd)
			if failure := kube.Permanent(err); failure != nil {
				return failure
			}
			if err != nil {
				return err
			}
			return printDraft(drafted, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.Flags().StringVarP(&choice.namespace, "namespace", "n", "", "the namespace to read (default: that of the kubeconfig context)")
	cmd.Flags().StringVar(&choice.release, "release", "", "only the workloads of this Helm release")
	cmd.Flags().BoolVar(&choice.nodes, "nodes", false, "the node pools, in place of a namespace")
	return cmd
}

// check refuses flags that don't go together, and an empty value: an unset variable must not widen the plan.
func (c initChoice) check(cmd *cobra.Command) error {
	hasNamespace, hasRelease := cmd.Flags().Changed("namespace"), cmd.Flags().Changed("release")
	namesWorkloads := hasNamespace || hasRelease
	switch {
	case c.nodes && namesWorkloads:
		return errors.New("--nodes goes with neither --namespace nor --release")
	case hasRelease && c.release == "":
		return errors.New("--release needs a name")
	case hasNamespace && len(validation.IsDNS1123Label(c.namespace)) > 0:
		return fmt.Errorf("%q is not the name of a namespace", c.namespace)
	}
	return nil
}

func (c initChoice) draft(cmd *cobra.Command) (draft.Draft, error) {
	settings, err := config.Load(cmd.Flags())
	if err != nil {
		return draft.Draft{}, err
	}
	logLibrariesTo(slog.New(slog.DiscardHandler))
	fleet := kube.NewFleet(settings)
	defer fleet.Close()
	reader, err := newDraftReader(cmd, settings, fleet)
	if err != nil {
		return draft.Draft{}, err
	}
	if !c.nodes {
		return c.draftWorkloads(cmd.Context(), reader)
	}
	machines, err := reader.machines(cmd.Context())
	if err != nil {
		return draft.Draft{}, err
	}
	for _, action := range settings.NodeActions {
		machines.Actions = append(machines.Actions, action.Name)
	}
	return draft.Nodes(machines)
}

func (c initChoice) draftWorkloads(ctx context.Context, reader draftReader) (draft.Draft, error) {
	namespace, err := reader.namespace(ctx, c.namespace, c.release)
	if err != nil {
		return draft.Draft{}, err
	}
	drafted, err := draft.Workloads(namespace)
	if errors.Is(err, draft.ErrNoWorkloads) {
		// The other namespaces only make the message more helpful, so it needs no right to them.
		everywhere, _ := reader.workloads(ctx, "")
		return drafted, draft.Absent(namespace, everywhere)
	}
	return drafted, err
}

// printDraft repeats the notes on standard error, since the plan mostly goes straight into a file.
func printDraft(drafted draft.Draft, out, errOut io.Writer) error {
	if _, err := io.WriteString(out, drafted.Plan); err != nil {
		return fmt.Errorf("print the plan: %w", err)
	}
	for _, note := range drafted.Notes {
		fmt.Fprintf(errOut, "%s\n\n", strings.Join(note.Lines(), "\n"))
	}
	fmt.Fprintln(errOut, "Nothing was changed. The comment at the top of the plan has the next commands.")
	return nil
}
