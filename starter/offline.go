package starter

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "validate FILE...",
		Short:   "Check plans, with no cluster and no Temporal",
		Example: "  stagger validate plans/*.yaml",
		Args:    takes(math.MaxInt32, "FILE"),
		RunE: func(cmd *cobra.Command, paths []string) error {
			var failures []error
			for _, path := range paths {
				file, err := readPlan(cmd, path)
				if err != nil {
					failures = append(failures, err)
					continue
				}
				verdict := fmt.Sprintf("%s is valid: %s, %s", path, file.Name, rollout.Count(len(file.Tiers), "tier"))
				fmt.Fprintln(cmd.OutOrStdout(), rollout.Plain(verdict))
			}
			return errors.Join(failures...)
		},
	}
}

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of a plan, for editors",
		Example: "  stagger schema > plan.schema.json",
		Args:    takes(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s\n", bytes.TrimSpace(plan.Schema()))
			return err
		},
	}
}

func (p Program) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  takes(0),
		Run: func(cmd *cobra.Command, _ []string) {
			build := fmt.Sprintf("%s, %s/%s", runtime.Version(), runtime.GOOS, runtime.GOARCH)
			if p.Embedded == nil {
				build += ", no embedded server"
			}
			fmt.Fprintf(cmd.OutOrStdout(), "stagger %s (%s)\n", p.version(), build)
		},
	}
}

func (p Program) version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(p.Version, info.Main.Version, "(devel)")
	}
	return cmp.Or(p.Version, "unknown")
}
