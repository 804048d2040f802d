package starter

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/worker"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/starter/display"
	"stagger.dev/stagger/starter/session"
)

// Program is the command line with what main links into it.
type Program struct {
	// Version is empty unless it was stamped in.
	Version string
	// Embedded is nil in a build without the embedded server.
	Embedded session.Embedded
}

// Main runs the command in os.Args, and returns its exit code.
func (p Program) Main() int {
	ctx := untilSignal()
	surviveBrokenPipes()
	// The SDK would otherwise hash the whole executable before a worker starts.
	worker.SetBinaryChecksum("stagger " + p.version())
	return p.execute(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

// execute is Main for given arguments and streams.
func (p Program) execute(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) int {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	output := newOutput(out, errOut, cancel)
	root := p.root()
	root.PersistentPreRunE = func(cmd *cobra.Command, args []string) error {
		output.begin(cmd)
		return checkContext(cmd, args)
	}
	root.SetArgs(args)
	root.SetIn(in)
	root.SetOut(output.stdout.writer())
	root.SetErr(output.stderr.writer())
	code, message := output.conclude(ctx, root.ExecuteContext(ctx))
	if message != "" {
		fmt.Fprintln(errOut, display.Lines(message))
	}
	return code
}

func (p Program) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "stagger",
		Short: "Roll a change through Kubernetes fleets, one failure domain at a time",
		Long: `Stagger rolls a change through Kubernetes fleets, one failure domain at a time.

Each rollout is a durable Temporal workflow. With TEMPORAL_ADDRESS or a Temporal profile set,
commands use that service. Otherwise they use an embedded server on the state folder.`,
		Example: `  stagger plan plan.yaml
  stagger run plan.yaml
  stagger rollback shop-v42`,
		Version:       p.version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("stagger {{.Version}}\n")
	root.SetFlagErrorFunc(usageError)
	config.AddFlags(root.PersistentFlags())
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Rollouts", initCommand(), planCommand(), acting(p.runCommand()), p.statusCommand(), p.historyCommand(), acting(p.autorollCommand()))
	group("Controls", acting(p.approveCommand()), acting(p.pauseCommand()), acting(p.resumeCommand()),
		acting(p.rollbackCommand()), acting(p.abortCommand()))
	group("Clusters", acting(freezeCommand()), acting(unfreezeCommand()), locksCommand(), acting(unlockCommand()))
	group("Services", acting(p.serveCommand()), acting(workerCommand()), acting(codecCommand()))
	root.AddCommand(validateCommand(), schemaCommand(), p.versionCommand())
	return root
}

// usageError adds the usage of a command to an error in calling it.
func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nUsage: %s\nSee `%s --help`.", err, cmd.UseLine(), cmd.CommandPath()) //nolint:staticcheck // Only people read it.
}

// takes checks the arguments: the named ones, and then up to optional more.
func takes(optional int, required ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if most := len(required) + optional; len(args) > most {
			return usageError(cmd, fmt.Errorf("unexpected argument %q", args[most]))
		}
		for i, name := range required {
			if i >= len(args) || args[i] == "" {
				return usageError(cmd, fmt.Errorf("%s is missing", name))
			}
		}
		return nil
	}
}

// logLibrariesTo catches what client-go and others would write to the terminal.
func logLibrariesTo(logger *slog.Logger) {
	slog.SetDefault(logger)
	kube.RouteLogs(logger)
}
