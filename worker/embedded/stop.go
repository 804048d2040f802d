package embedded

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"stagger.dev/stagger/worker/embedded/folder"
)

// stopper returns what ends the process when its server can't go on. To a command, that is losing Temporal, and it exits with
// the code for that. Of several callers only the first is heard, and none returns.
func stopper(dir string) func(cause error) {
	const temporalLost = 4
	var once sync.Once
	return func(cause error) {
		once.Do(func() {
			fmt.Fprintln(os.Stderr, lastWords(folder.Explain(dir, cause)))
			os.Exit(temporalLost)
		})
	}
}

func lastWords(cause error) string {
	if fault, ok := errors.AsType[*folder.Fault](cause); ok {
		return fmt.Sprintf("stagger: %v.\nThis command has stopped, and open rollouts are suspended.", fault)
	}
	return fmt.Sprintf("stagger: the embedded server failed: %v\nNothing is lost: run the command again.", cause)
}
