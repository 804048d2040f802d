// Command programs installs the external programs of the test suite.
//
// With no argument it installs what the tests need. Given the name of a program, it prints that program's path.
package main

import (
	"context"
	"fmt"
	"os"

	"stagger.dev/stagger/testsuite/programs"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "programs:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return installForTests(ctx)
	}
	for _, name := range names {
		path, err := find(ctx, name)
		if err != nil {
			return err
		}
		fmt.Println(path)
	}
	return nil
}

func installForTests(ctx context.Context) error {
	for _, bundle := range programs.ForTests() {
		if _, err := bundle.Find(ctx); err != nil {
			return err
		}
	}
	skip, err := programs.InstallVitess(ctx)
	if skip != "" {
		fmt.Fprintln(os.Stderr, skip)
	}
	return err
}

func find(ctx context.Context, name string) (string, error) {
	for _, bundle := range programs.All() {
		if _, ok := bundle.Programs[name]; ok {
			return bundle.Path(ctx, name)
		}
	}
	return "", fmt.Errorf("no bundle in testsuite/programs has a program %q", name)
}
