package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
)

// Temporal reads the connection to a Temporal service as the temporal CLI does: from TEMPORAL_* variables and its
// profiles. The service is external if an address is set in either, or TEMPORAL_PROFILE names a profile. Otherwise the
// embedded server is meant, and the options are zero.
func Temporal() (options client.Options, external bool, err error) {
	profile, err := envconfig.LoadClientConfigProfile(envconfig.LoadClientConfigProfileOptions{})
	if err != nil {
		return client.Options{}, false, profileError(err)
	}
	if profile.Address == "" && os.Getenv("TEMPORAL_PROFILE") == "" {
		return client.Options{}, false, nil
	}
	options, err = profile.ToClientOptions(envconfig.ToClientOptionsRequest{})
	if err != nil {
		// Keep out the path of a key, in case the key itself was given in its place.
		if cause := withoutPath(err); !errors.Is(cause, err) {
			err = fmt.Errorf("read a TLS certificate or key: %w", cause)
		}
		return client.Options{}, false, fmt.Errorf("the Temporal connection: %w", err)
	}
	options.HostPort = cmp.Or(options.HostPort, client.DefaultHostPort)
	options.Namespace = cmp.Or(options.Namespace, client.DefaultNamespace)
	return options, true, nil
}

var tomlError = regexp.MustCompile(`toml: (line \d+)?`)

// profileError words an error in reading the profiles. It drops the text of a syntax error, which quotes the file, and so
// perhaps an API key.
func profileError(err error) error {
	if found := tomlError.FindStringSubmatch(err.Error()); found != nil {
		file := cmp.Or(os.Getenv("TEMPORAL_CONFIG_FILE"), envconfig.DefaultConfigFilePath())
		return fmt.Errorf("the Temporal profiles in %s can't be read: fix the TOML at %s", file, cmp.Or(found[1], "fault"))
	}
	return fmt.Errorf("the Temporal profile: %w", err)
}
