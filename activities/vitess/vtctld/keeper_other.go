//go:build !unix

package vtctld

import (
	"context"
	"errors"
	"syscall"
)

func keep(context.Context, []syscall.RawConn) error { return errors.ErrUnsupported }
