// Package simulation runs the real clients against the sandbox under seeded
// faults, on a simulated clock, and checks every result against the ledger. It
// has only tests.
//
//	go test ./internal/simulation                            # the fixed seeds
//	go test ./internal/simulation -v -seeds 10000 -from 5000 # any others
//	go test ./internal/simulation -v -run Teeth -mutate      # without each safety rule
//
// A seed fixes the plan, but not Go's scheduling or the clients' jitter, so a
// failure prints the plan and what happened. Add -count to meet a rare one again.
package simulation
