package process

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// nobody runs the servers that refuse root, when the tests run as root.
const nobody = 65534

// Unprivileged has a command run as nobody if this process is root.
func Unprivileged(cmd *exec.Cmd) *exec.Cmd {
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

// HandOver gives one file or folder to the user of Unprivileged commands.
func HandOver(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Lchown(path, nobody, nobody)
}

// CanReach reports whether Unprivileged commands can enter a folder.
func CanReach(dir string) bool { return os.Geteuid() != 0 || openToAll(dir) }

// Reachable returns a folder in which Unprivileged commands can read an installed tree: the tree itself, or, if that
// lies in root's cache, the spare folder, filled with links to its files.
func Reachable(tree, spare string) (string, error) {
	if CanReach(tree) {
		return tree, nil
	}
	return spare, filepath.WalkDir(tree, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := filepath.Join(spare, path[len(tree):])
		switch {
		case entry.IsDir():
			return os.MkdirAll(target, 0o755)
		case entry.Type()&fs.ModeSymlink != 0:
			link, err := os.Readlink(path)
			return errors.Join(err, os.Symlink(link, target))
		case os.Link(path, target) == nil:
			return nil
		}
		// Links don't cross file systems.
		return copyFile(path, target)
	})
}

func openToAll(dir string) bool {
	info, err := os.Stat(dir)
	if err != nil || info.Mode()&0o001 == 0 {
		return false
	}
	parent := filepath.Dir(dir)
	return parent == dir || openToAll(parent)
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
