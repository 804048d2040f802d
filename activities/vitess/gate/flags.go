// Package gate reads how a vtgate is configured and which tablets it sees, from its web port. Begin with Client.
package gate

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"stagger.dev/stagger/activities/vitess/shard"
)

// vtgate's own defaults for its flags.
const (
	defaultCooldown     = time.Minute
	defaultWindow       = 10 * time.Second
	defaultMaxFailover  = 20 * time.Second
	defaultDrainTimeout = 10 * time.Second
)

// Config is what matters to a rollout in a gate's command line.
type Config struct {
	Cell string
	// Cells are those it watches, and Types the tablet types it routes to. Either is empty for all.
	Cells []string
	Types []shard.Type
	// Filtered says that it ignores some keyspaces, shards or tablets.
	Filtered bool
	// Cooldown is how long after one failover of a shard it doesn't buffer another.
	Cooldown time.Duration
	// BufferTime is how long it keeps a query waiting for a new primary.
	BufferTime time.Duration
	// Drains says that it lets clients finish when it is stopped, and DrainTimeout for how long.
	Drains       bool
	DrainTimeout time.Duration

	// keyspaces are those that it watches, or empty for all.
	keyspaces []string
	// buffers says that it buffers at all, and buffered which keyspaces and shards. That is empty for all.
	buffers  bool
	buffered []string
}

// Serves reports whether the gate takes a keyspace's queries.
func (c Config) Serves(keyspace string) bool {
	return len(c.keyspaces) == 0 || slices.Contains(c.keyspaces, keyspace)
}

// Watches reports whether the gate knows the tablets of a cell.
func (c Config) Watches(cell string) bool { return len(c.Cells) == 0 || slices.Contains(c.Cells, cell) }

// Buffers reports whether the gate buffers a shard's queries during a reparent.
func (c Config) Buffers(name shard.Name) bool {
	covered := len(c.buffered) == 0 || slices.Contains(c.buffered, name.Keyspace) || slices.Contains(c.buffered, name.String())
	return c.buffers && covered
}

// Parse reads a command line, or a shell script that holds one.
func Parse(arguments []string) Config {
	flags := flagsOf(arguments)
	config := Config{
		Cell: flags["cell"], Cells: list(flags["cells-to-watch"]), keyspaces: list(flags["keyspaces-to-watch"]),
		Cooldown:     duration(flags["buffer-min-time-between-failovers"], defaultCooldown),
		BufferTime:   min(duration(flags["buffer-window"], defaultWindow), duration(flags["buffer-max-failover-duration"], defaultMaxFailover)),
		DrainTimeout: duration(flags["onterm-timeout"], defaultDrainTimeout),
		Filtered:     flags["keyspaces-to-watch"]+flags["tablet-filters"]+flags["tablet-filter-tags"] != "",
		Drains:       isTrue(flags["mysql-server-drain-onterm"]),
		buffers:      isTrue(flags["enable-buffer"]), buffered: list(flags["buffer-keyspace-shards"]),
	}
	if len(config.Cells) == 0 {
		config.Cells = list(config.Cell)
	}
	for _, name := range list(flags["allowed-tablet-types"]) {
		config.Types = append(config.Types, shard.Type(strings.ToUpper(name)))
	}
	return config
}

// IsOn reports whether a Vitess server's command line turns a flag on.
func IsOn(arguments []string, flag string) bool { return isTrue(flagsOf(arguments)[flag]) }

// Duration returns the value of a flag on a Vitess server's command line, or else its default.
func Duration(arguments []string, flag string, usual time.Duration) time.Duration {
	return duration(flagsOf(arguments)[flag], usual)
}

// FlagName spells a flag with dashes, and with none in front. Vitess moves from underscores to dashes between versions 23 and 25.
func FlagName(flag string) string { return strings.ReplaceAll(strings.TrimLeft(flag, "-"), "_", "-") }

// flagsOf returns the value of each flag, by its FlagName.
func flagsOf(arguments []string) map[string]string {
	flags := map[string]string{}
	words := strings.Fields(strings.Join(arguments, " "))
	for i, word := range words {
		if !strings.HasPrefix(word, "-") {
			continue
		}
		name, value, joined := strings.Cut(word, "=")
		if !joined {
			value = "true"
			if next := i + 1; next < len(words) && !strings.HasPrefix(words[next], "-") && words[next] != `\` {
				value = words[next]
			}
		}
		flags[FlagName(name)] = strings.Trim(value, `"'`)
	}
	return flags
}

func isTrue(value string) bool {
	on, _ := strconv.ParseBool(value)
	return on
}

func duration(value string, usual time.Duration) time.Duration {
	if parsed, err := time.ParseDuration(value); err == nil {
		return parsed
	}
	return usual
}

func list(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
}
