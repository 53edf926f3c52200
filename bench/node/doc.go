// Package node measures the client on a Solana node that limits its rate, on a simulated clock against the sandbox.
//
//	go test -C bench/node -full
//
// Without -full each test runs its first size alone. Targets are asserted for that size.
//
// The node allows 10 calls of a method in 10 seconds, unless a row says otherwise. A call takes 100 ms and
// a block 400 ms. Knot has no limits. The clients have their defaults, and a memory journal.
//
//   - Preview: a new client previews USDC payouts to as many recipients. The wallet has had five top-ups, and
//     in some rows dust or earlier payouts too. The calls include those that were refused.
//   - Beside Reconcile: the wallet has a number of deposits, and Reconcile reads them all. A payout
//     begins 0, 3, 6 and so on to 42 seconds later, each in a run of its own, through the same client
//     or another. The figures are the slowest payout, and the highest share of calls that the node
//     refused, from the start of Reconcile to the end of the payout and to the end of both.
//   - A busy recipient: the wallet has made a number of payouts to others, and a recipient has had 8,000
//     payments from strangers since. A new client pays that recipient twice. The figures are the journal's loads.
package node
