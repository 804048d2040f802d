package config_test

import (
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config"
)

func TestOnlyTheFlagPicksAContextAndItMayNotBeEmpty(t *testing.T) {
	loadWith := func(args ...string) (config.Settings, error) {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		config.AddFlags(flags)
		require.NoError(t, flags.Parse(args))
		return config.Load(flags)
	}
	// Stagger sets this variable for the command after --, and does not read it.
	t.Setenv("STAGGER_CONTEXT", "eu-2")
	settings, err := loadWith()
	require.NoError(t, err)
	assert.Empty(t, settings.Context)

	settings, err = loadWith("--context", "eu-1")
	require.NoError(t, err)
	assert.Equal(t, "eu-1", settings.Context)

	_, err = loadWith("--context", "")
	assert.ErrorContains(t, err, "--context is empty")
}
