package payonce

import "sync"

// spares keeps what holds a call for reuse. That is safe because all that may
// outlive a call, such as its request and response, is in its attempts.
type spares[T any] struct{ pool sync.Pool }

func (s *spares[T]) get() *T {
	if v, ok := s.pool.Get().(*T); ok {
		return v
	}
	return new(T)
}

func (s *spares[T]) put(v *T) {
	var zero T
	*v = zero
	s.pool.Put(v)
}
