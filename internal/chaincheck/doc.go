// Package chaincheck decides from the Solana chain whether a send to Knot paid.
// It takes a record's facts and returns findings; it changes no record itself.
//
// # Settling a send
//
// Before a send, one snapshot of the accounts gives the slot and the wallet's opening balances (snapshot.go). A transaction
// that Knot names is judged once it is final. If it failed, the record is unpaid and its key is spent.
//
// If Knot did not answer, the key is probed. A GET with the key executes nothing, and gives the cached reply, 409 while
// the request runs, or 404. Only a 404 at least 30 s after the attempt ended shows that the key is free.
//
// The payment is looked for among the transactions since the snapshot that are in both the recipient's and the
// wallet's history (search.go, match.go):
//
//   - A transaction may be the payment if it did not fail, the wallet signed it, no other record has
//     it, and it touches the recipient or their token account, even if they gained nothing.
//   - It is the payment if it is the only such transaction, and the recipient got the amount, less at most a deducted fee or
//     one base unit. It also is if exactly the amount and Knot's fee left the wallet, and less arrived. That is a short payment.
//   - A person must decide if there are two such transactions, or if the one is unlike the payment, cannot
//     be dated, or was made over two minutes before the send or an hour after it. For any
//     call but the one that sent it, that hour is two minutes: a restored journal may have forgotten a later record.
//
// # Proving absence
//
// A record is unpaid once these facts have been established, in order (inquiry.go):
//
//  1. Knot has answered, or the key is free.
//  2. The node's clock has passed that time.
//  3. The node's blockhash has expired, and 150 more blocks have passed.
//  4. The key is still free, or holds the same reply.
//  5. The balances show no payment.
//
// A node's list of transactions can leave one out, lag or end early, with no error. Its balances come from other
// data, so they can test the list (proof.go). Two are used, because a deposit could cancel out the change in either: the
// wallet's SOL, which pays for each of Knot's transactions, and for a token the wallet's token account. Every
// transaction of those accounts since the snapshot is fetched, failed ones included. Absence is proved only if their
// changes add up to the difference of the balances, and none may be the payment. If the sums still differ
// after six listings, the record needs a person, and a later check tries again.
//
// An entry in format 1 may lack opening balances. They are then taken from each account's last transactions before the send.
// A node's error makes a record need a person only if it repeats, as another backend may answer the next call.
//
// # Liquidity
//
// Knot's reply names none of a liquidity call's transactions (liquidity.go). A deposit has succeeded once the position's
// account exists. A withdrawal or a claim has once someone else has paid the wallet each reported amount, to
// the base unit; two amounts must be of two assets, from one payer. Such calls share one lane, and each looks only at its own
// slots: from one that was finalized after it took the lane, until nothing more can land. That allows about two a minute.
// The chain cannot prove a liquidity call unpaid.
package chaincheck
