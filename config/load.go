package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"stagger.dev/stagger/config/strict"
)

const tag = "mapstructure"

func defaults() Settings {
	return Settings{
		StateDir:      "~/.local/state/stagger",
		TaskQueue:     "stagger",
		Embedded:      Embedded{Port: 7233, UIPort: 8233},
		LockNamespace: "kube-system",
	}
}

// AddFlags declares the flags that Load reads. Any other flag that is named after a setting overrides it too.
func AddFlags(flags *pflag.FlagSet) {
	d := defaults()
	flags.String("config", "", "settings file (STAGGER_CONFIG)")
	flags.String("kubeconfig", "", "kubeconfig file (default: KUBECONFIG, else ~/.kube/config)")
	flags.String("state-dir", d.StateDir, "folder for the embedded server's data")
	flags.String("task-queue", d.TaskQueue, "Temporal task queue")
	flags.String("lock-namespace", d.LockNamespace, "namespace of locks, freezes and rollback records")
	flags.Int("embedded-port", d.Embedded.Port, "port of the embedded server; 0 picks a free one")
	flags.Int("embedded-ui-port", d.Embedded.UIPort, "port of the embedded web UI; 0 picks a free one")
}

// Load reads the settings from flags, which may be nil, then STAGGER_* variables, then the file.
func Load(flags *pflag.FlagSet) (Settings, error) {
	if flags == nil {
		flags = pflag.NewFlagSet("", pflag.ContinueOnError)
	}
	l := loader{viper: viper.New(), flags: flags, sources: map[string]string{}}
	file, _, _ := l.override("config")
	root, err := parseFile(file)
	if err != nil {
		return Settings{}, fmt.Errorf("settings file %s: %w", file, err)
	}
	// The file bypasses viper's own reader, which lower-cases label keys, splits them at dots and knows no lines.
	settings := defaults()
	strict.Decode(root, &settings, strict.Options{Tag: tag, Discreet: true})
	misread := root.Problems()
	l.applyOverrides(root, reflect.ValueOf(&settings).Elem())
	l.resolvePaths(root, reflect.ValueOf(&settings).Elem(), filepath.Dir(file))
	settings.validate(root)
	if err := l.explain(file, root.Problems(), misread); err != nil {
		return Settings{}, err
	}
	return settings, nil
}

func parseFile(file string) (strict.Field, error) {
	if file == "" {
		return strict.Parse(nil)
	}
	path, err := absolute(file, ".")
	if err != nil {
		return strict.Field{}, err
	}
	opened, err := os.Open(path)
	if err != nil {
		return strict.Field{}, withoutPath(err)
	}
	defer opened.Close()
	text, err := io.ReadAll(io.LimitReader(opened, strict.MaxSize+1))
	if err != nil {
		return strict.Field{}, withoutPath(err)
	}
	return strict.Parse(text)
}

type loader struct {
	viper *viper.Viper
	flags *pflag.FlagSet
	// sources names the flag or variable that set each overridden setting, by its path.
	sources  map[string]string
	failures []error
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)

// override looks for a setting such as embedded.uiPort in --embedded-ui-port, then in STAGGER_EMBEDDED_UI_PORT.
func (l *loader) override(path string) (value, source string, found bool) {
	name := strings.ToLower(wordStart.ReplaceAllString(strings.ReplaceAll(path, ".", "-"), "$1-$2"))
	source = "STAGGER_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	// Binding fails only with no key or no flag.
	_ = l.viper.BindEnv(name, source)
	if flag := l.flags.Lookup(name); flag != nil && flag.Changed {
		_ = l.viper.BindPFlag(name, flag)
		source = "--" + name
	}
	return l.viper.GetString(name), source, l.viper.IsSet(name)
}

// applyOverrides covers every single value that is not inside a list.
func (l *loader) applyOverrides(at strict.Field, v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for _, member := range strict.Members(v.Type(), tag) {
			l.applyOverrides(at.Key(member.Key), v.FieldByIndex(member.Index))
		}
	case reflect.Slice, reflect.Map, reflect.Pointer:
	default:
		value, source, found := l.override(at.Path())
		if !found {
			return
		}
		l.sources[at.Path()] = source
		if err := strict.SetText(v, value); err != nil {
			l.failures = append(l.failures, fmt.Errorf("%s: the value %w", source, err))
		}
	}
}

// explain names where each problem's value came from. Those that were misread are the file's, even if overridden.
func (l *loader) explain(file string, problems, misread strict.Problems) error {
	failures := l.failures
	for _, problem := range problems {
		switch source := l.sources[problem.Path]; {
		case source != "" && !slices.Contains(misread, problem):
			failures = append(failures, fmt.Errorf("%s: %s", source, problem.Message))
		case file == "":
			failures = append(failures, fmt.Errorf("%s: %s", problem.Path, problem.Message))
		default:
			failures = append(failures, fmt.Errorf("settings file %s: %s", file, problem))
		}
	}
	return errors.Join(failures...)
}
