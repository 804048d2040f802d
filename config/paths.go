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
func (l *loader) resolvePaths(at strict.Field, v reflect.Value, folder string) {
	switch v.Kind() {
	case reflect.Pointer:
		l.resolvePaths(at, v.Elem(), folder)
	case reflect.Slice:
		for i := range v.Len() {
			l.resolvePaths(at.Index(i), v.Index(i), folder)
		}
	case reflect.Struct:
		for _, member := range strict.Members(v.Type(), tag) {
			l.resolvePaths(at.Key(member.Key), v.FieldByIndex(member.Index), folder)
		}
	case reflect.String:
		if !isPath(at.Path(), v.String()) {
			return
		}
		if l.sources[at.Path()] != "" {
			folder = "."
		}
		path, err := absolute(v.String(), folder)
		if err != nil {
			at.Refuse("%v", err)
			return
		}
		v.SetString(path)
	default:
	}
}

func isPath(setting, value string) bool {
	if strings.HasSuffix(setting, ".command[0]") && !strings.Contains(setting, ".job.") {
		// A bare name is looked up on the PATH.
		return strings.Contains(value, "/")
	}
	return value != "" && (setting == "kubeconfig" || strings.HasSuffix(setting, "File") || strings.HasSuffix(setting, "Dir"))
}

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
