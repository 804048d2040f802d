// Package bench_test measures Stagger on the sandbox, beside its peers. `make bench` runs it.
package bench_test

import (
	"testing"

	"stagger.dev/stagger/testsuite/harness"
)

var suite harness.Suite

func TestMain(m *testing.M) {
	defer suite.Stop()
	m.Run()
}
