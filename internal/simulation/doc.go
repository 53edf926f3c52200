// Package simulation runs the real clients against the sandbox under seeded
// faults, on a simulated clock, and checks every result against the ledger. It
// has only tests.
//
//	go test ./internal/simulation                            # the fixed seeds
//	go test ./internal/simulation -v -seeds 10000 -from 5000 # any others
//	go test ./internal/simulation -seeds 5000 -only lowFunds # only plans with these traits
//	go test ./internal/simulation -v -run Teeth -mutate      # without each safety rule
//
// A seed gives a plan (plan_test.go, hazards_test.go). A world runs it (world_test.go), then stops
// the faults and calls again (settle_test.go). The audit checks what each call reported
// (audit_test.go), with only the exceptions that the guarantee states (excuses_test.go).
//
// # Faults
//
// A seed picks the client, the records, some of which are alike, their callers, and these faults:
//
//   - Network and provider: the sandbox's faults, outages, restarts, rate limits, revivals, and jumps of the clock past a day.
//   - Workers: killed or frozen around any request or journal call; racing for limits and funds; cancelling
//     records; a person who resolves a record by guessing.
//   - Journal: down; a lost read, write or acknowledgement; lost or rolled back under running workers; entries with no opening balances.
//   - Node: down, failing, lagging or pruned; lists that omit, lag or reorder; transactions that cannot be read.
//   - Chain: stalls; landing delays; deposits in a payment's slot; reassigned and frozen accounts; a token's fee that is raised.
//   - Wallet: it runs low and is topped up; others pay from it.
//
// With TrustAPI, Knot behaves as documented. A Transport pays through fakes of six other APIs. No seed makes a liquidity call, cancels
// a payment's cost in both balances, or combines a rollback with trades, limits or a node that is pruned for good.
//
// # The audit
//
// Nothing is paid twice, short or over a limit. Succeeded was paid, and Delivered is what arrived. NotExecuted, Failed and
// cancelled records were not paid. Once the faults stop, calling again settles every record that is not left to a person.
// After a rollback or a late payment, a person who knows the ledger resolves those, and they must settle too. The only exceptions are these:
//
//   - A payment that the journal had forgotten, and that the search could not see, may be repeated, overlooked, or taken by a twin record.
//   - A rollback may undo a cancellation, and Finrock may revive a transaction after a call has read it.
//   - A payment may be short if outside spending, or a token's fee, came after its check. A forgotten send counts as outside.
//
// A seed fixes the plan, but not Go's scheduling or the clients' jitter, so a
// failure prints the plan and what happened. Add -count to repeat a rare one.
package simulation
