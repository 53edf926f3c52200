package chaincheck

import (
	"hash/maphash"
	"slices"

	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/wait"
)

// maxPayees is how many transactions' payees a client remembers. They take about 30 MB.
const maxPayees = 100_000

// payees remembers whom final transactions may have paid, so that a search need not ask the journal about
// payments to others. That is a fact of the chain, and lasts. It must never remember that a record has a
// signature, because the journal can be rolled back.
type payees struct {
	bySignature wait.Cache[[]uint64] // hashes of addresses; a collision costs only a read of the journal
}

var payeeSeed = maphash.MakeSeed()

func hashOf(address string) uint64 { return maphash.String(payeeSeed, address) }

// noteTransaction remembers every account and owner that tx names.
func (p *payees) noteTransaction(tx *solana.Transaction) {
	named := make([]uint64, 0, len(tx.Balances))
	for _, b := range tx.Balances {
		if b.Mint == solana.Native {
			named = append(named, hashOf(b.Account))
		} else {
			named = append(named, hashOf(b.OwnerAfter))
		}
	}
	p.bySignature.Put(tx.Signature, named)
}

// paidOthers reports whether a transaction is known not to name the transfer's recipient.
func (p *payees) paidOthers(signature string, t *Transfer) bool {
	named, ok := p.bySignature.Lookup(signature)
	isNamed := func(address string) bool { return slices.Contains(named, hashOf(address)) }
	return ok && !isNamed(t.To) && !slices.ContainsFunc(t.receivingAccounts(), isNamed)
}

// KnowsPayee reports whether the client remembers whom a transaction may have paid.
func (c *Chain) KnowsPayee(signature string) bool {
	_, ok := c.payees.bySignature.Lookup(signature)
	return ok
}

// NotePayee remembers that a final transaction paid one recipient, and nobody else but Knot.
func (c *Chain) NotePayee(signature, to string) {
	c.payees.bySignature.Put(signature, []uint64{hashOf(to)})
}
