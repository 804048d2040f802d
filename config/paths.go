package config

import (
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"reflect"
	"strings"

	"stagger.dev/stagger/config/strict"
)

// resolvePaths makes every path absolute. One from the file is relative to the file's folder, as in a kubeconfig.
func (l *loader) resolvePaths(at strict.Field, setting reflect.Value, folder string) {
	switch setting.Kind() {
	case reflect.Pointer:
		l.resolvePaths(at, setting.Elem(), folder)
	case reflect.Slice:
		for i := range setting.Len() {
			l.resolvePaths(at.Index(i), setting.Index(i), folder)
		}
	case reflect.Struct:
		for _, member := range strict.Members(setting.Type(), tag) {
			l.resolvePaths(at.Key(member.Key), setting.FieldByIndex(member.Index), folder)
		}
	case reflect.String:
		if !isPath(at.Path(), setting.String()) {
			return
		}
		if l.sources[at.Path()] != "" {
			// A flag or a variable is relative to the working folder.
			folder = "."
		}
		path, err := absolute(setting.String(), folder)
		if err != nil {
			at.Refuse("%v", err)
			return
		}
		setting.SetString(path)
	default:
	}
}

// isPath reports whether the value of a setting, such as endpoints[0].tokenFile, is a path on this machine.
func isPath(setting, value string) bool {
	isLocalProgram := strings.HasSuffix(setting, ".command[0]") && !strings.Contains(setting, ".job.")
	if isLocalProgram {
		// A bare name is looked up on the PATH.
		return strings.Contains(value, "/")
	}
	takesPath := setting == "kubeconfig" || strings.HasSuffix(setting, "File") || strings.HasSuffix(setting, "Dir")
	return takesPath && value != ""
}

// absolute resolves a path against a folder. Either may begin with ~.
func absolute(path, folder string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := homeDir()
		return filepath.Join(home, path[1:]), err
	}
	if filepath.IsAbs(path) {
		return path, nil
	}
	if folder == "." {
		return filepath.Abs(path)
	}
	folder, err := absolute(folder, ".")
	return filepath.Join(folder, path), err
}

func homeDir() (string, error) {
	if home, err := os.UserHomeDir(); err == nil {
		return home, nil
	}
	if current, err := user.Current(); err == nil && current.HomeDir != "" {
		return current.HomeDir, nil
	}
	return "", errors.New("begins with ~, but there is no home folder; set HOME, or give a full path")
}

// withoutPath drops the path from an error, since a credential may have been written in its place.
func withoutPath(err error) error {
	var failure *fs.PathError
	if errors.As(err, &failure) {
		return failure.Err
	}
	return err
}
