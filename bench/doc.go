// Package bench measures payonce beside the clients that users would pick
// instead. It is a module of its own, so that users inherit none of them.
//
// Each command prints Markdown tables, and each package's doc gives its method.
// From the repository's root:
//
//	go test -C bench/safety -full              # does it ever pay twice?
//	go test -C bench/cost -full                # what does a call cost?
//	go test -C bench/scale -full -timeout 1h   # what grows with the load?
//	go test -C bench/batch -full               # how is a rate allowance shared?
//	go test -C bench/node -full                # what does a node that limits its rate cost?
//	go test -C bench/growth -full -timeout 1h  # does any call grow faster than its job?
//
// Without -full each runs a small size, with the same assertions. None asserts on wall time.
package bench
