package starter

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/display"
)

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

// choiceFlag declares a flag whose default is the first word allowed.
func choiceFlag(cmd *cobra.Command, name, shorthand, usage string, allowed ...string) *string {
	c := &choice{value: allowed[0], allowed: allowed}
	cmd.Flags().VarP(c, name, shorthand, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
	return &c.value
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if value = strings.ToLower(value); !slices.Contains(c.allowed, value) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

// settingsFlags repeats the settings that were given as flags, each after a space and quoted for a shell.
func settingsFlags(cmd *cobra.Command) string {
	var given string
	cmd.InheritedFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			given += " --" + flag.Name + " " + rollout.ShellWord(flag.Value.String())
		}
	})
	return given
}

func outputFlag(cmd *cobra.Command) *string {
	return choiceFlag(cmd, "output", "o", "format of the output", "text", "json")
}

func printJSON[T any](out io.Writer, value T) error {
	encoder := display.JSON(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
