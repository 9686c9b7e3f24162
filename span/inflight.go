package span

import "sync/atomic"

const (
	seats      = 2048
	seatProbes = 64
)

// A flightTable lists the requests in flight, without a lock. A recycled state goes back to the
// seat that it had, so each core keeps to a few cache lines of its own.
type flightTable struct {
	seats [seats]atomic.Pointer[Request]
	next  atomic.Uint32
}

// suggest returns a seat for a new state, two cache lines on from the last.
func (f *flightTable) suggest() uint32 { return f.next.Add(17) % seats }

func (f *flightTable) add(r *Request, st *state) {
	// Once r is in a seat, a reader may peek at its state.
	st.seated = true
	for range seatProbes {
		if f.seats[st.seat].CompareAndSwap(nil, r) {
			return
		}
		st.seat = f.suggest()
	}
	st.seated = false
}

func (f *flightTable) remove(st *state) {
	if st.seated {
		f.seats[st.seat].Store(nil)
	}
}

func (f *flightTable) all(yield func(*Request) bool) {
	for i := range f.seats {
		if r := f.seats[i].Load(); r != nil && !yield(r) {
			return
		}
	}
}
