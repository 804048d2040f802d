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

// tag is the struct tag that names the settings.
const tag = "mapstructure"

func defaults() Settings {
	return Settings{
		StateDir:      "~/.local/state/stagger",
		TaskQueue:     "stagger",
		Embedded:      Embedded{Port: 7233, UIPort: 8233},
		LockNamespace: "kube-system",
		Placeholders:  Placeholders{Image: "registry.k8s.io/pause:3.10"},
	}
}

// AddFlags declares the flags that Load reads. Any other flag that is named after a setting overrides it too.
func AddFlags(flags *pflag.FlagSet) {
	usual := defaults()
	flags.String("config", "", "settings file (STAGGER_CONFIG)")
	flags.String("kubeconfig", "", "kubeconfig file (default: KUBECONFIG, else ~/.kube/config)")
	flags.String("context", "", "kubeconfig context of the default cluster (default: the current context)")
	flags.String("state-dir", usual.StateDir, "folder for the embedded server's data")
	flags.String("task-queue", usual.TaskQueue, "Temporal task queue")
	flags.String("lock-namespace", usual.LockNamespace, "namespace of locks, freezes and rollback records")
	flags.String("encryption-key-file", "", "file with the keys that encrypt what is stored in Temporal (default: none)")
	flags.Int("embedded-port", usual.Embedded.Port, "port of the embedded server; 0 picks a free one")
	flags.Int("embedded-ui-port", usual.Embedded.UIPort, "port of the embedded web UI; 0 picks a free one")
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
	settings.Context = l.context()
	settings.validate(root)
	if err := l.explain(file, root.Problems(), misread); err != nil {
		return Settings{}, err
	}
	return settings, nil
}

// parseFile parses the settings file. With no file it returns an empty document.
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

// loader lays flags and variables over the file, and remembers where each value came from.
type loader struct {
	viper *viper.Viper
	flags *pflag.FlagSet
	// sources names the flag or variable that set each overridden setting, by its path.
	sources map[string]string
	// failures are the overrides that could not be read.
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

// context reads --context. It refuses an empty one, as from an unset shell variable, which would mean the current context.
func (l *loader) context() string {
	flag := l.flags.Lookup("context")
	if flag == nil || !flag.Changed {
		return ""
	}
	if flag.Value.String() == "" {
		l.failures = append(l.failures, errors.New("--context is empty; name a kubeconfig context, or leave the flag out"))
	}
	return flag.Value.String()
}

// applyOverrides sets each setting that has a flag or a variable. It covers every single value that is not inside a list.
func (l *loader) applyOverrides(at strict.Field, setting reflect.Value) {
	switch setting.Kind() {
	case reflect.Struct:
		for _, member := range strict.Members(setting.Type(), tag) {
			l.applyOverrides(at.Key(member.Key), setting.FieldByIndex(member.Index))
		}
	case reflect.Slice, reflect.Map, reflect.Pointer:
	default:
		value, source, found := l.override(at.Path())
		if !found {
			return
		}
		l.sources[at.Path()] = source
		if err := strict.SetText(setting, value); err != nil {
			l.failures = append(l.failures, fmt.Errorf("%s: the value %w", source, err))
		}
	}
}

// explain makes one error of all problems, and names where the value of each came from. misread has the problems of
// decoding the file, which are the file's even if the setting was then overridden.
func (l *loader) explain(file string, problems, misread strict.Problems) error {
	failures := l.failures
	for _, problem := range problems {
		source := l.sources[problem.Path]
		switch {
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
