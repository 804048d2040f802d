package process

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gofrs/flock"
)

// A Reservation is a number that no other test process gets until it is released or its holder exits.
type Reservation struct {
	Number int
	lock   *flock.Flock
}

// Release gives the number back.
func (r *Reservation) Release() { _ = r.lock.Close() }

// A Port is a reserved loopback port.
type Port struct{ *Reservation }

// Address returns 127.0.0.1 and the port.
func (p Port) Address() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(p.Number)) }

// ReservePort reserves a free port. It lies below the range that the kernel hands to outgoing connections and to
// listeners on port 0, so it stays free before its server starts and while that server restarts.
func ReservePort() (Port, error) {
	reservation, err := reserve("port", 20000, 30000, func(port int) bool {
		listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
		return err == nil && listener.Close() == nil
	})
	return Port{reservation}, err
}

// ReserveSubnet reserves the loopback addresses 127.N.0.0/16, where N is the reservation's number.
func ReserveSubnet() (*Reservation, error) {
	return reserve("subnet", 1, 255, func(int) bool { return true })
}

func reserve(kind string, first, end int, usable func(int) bool) (*Reservation, error) {
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("stagger-reservations-%d", os.Getuid()))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	for _, offset := range rand.Perm(end - first) {
		number := first + offset
		lock := flock.New(filepath.Join(dir, fmt.Sprintf("%s-%d", kind, number)))
		locked, err := lock.TryLock()
		if err != nil {
			return nil, fmt.Errorf("reserve a %s: %w", kind, err)
		}
		if locked && usable(number) {
			return &Reservation{Number: number, lock: lock}, nil
		}
		_ = lock.Close()
	}
	return nil, fmt.Errorf("every %s from %d to %d is taken", kind, first, end-1)
}
