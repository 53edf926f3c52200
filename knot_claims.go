package payonce

import (
	"context"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
)

// This file decides what follows for other records when a record has a transaction. One that was made by hand may have paid several.

// A claim is what a record says about the transaction that it has. The zero value says nothing.
type claim struct {
	to, mint string
	// isKnots says that the transaction is Knot's transfer for the record, and so paid nobody else but Knot.
	isKnots bool

	from rowVersion
}

// A rowVersion names one save of a row, even across a rollback.
type rowVersion struct {
	id      string
	version int64
	updated time.Time
}

// maxClaims is how many claims a client keeps, so that each search need not decode its recipient's earlier records again.
const maxClaims = 20_000

// rulesOut reports whether the transaction cannot also be the payment of a transfer.
func (c claim) rulesOut(transfer payload) bool {
	if c.isKnots {
		return true
	}
	isSameAsset := c.mint == transfer.value(fieldMint) || knot.IsUnlisted(c.mint) // With TrustAPI it can be any symbol.
	return c.to != "" && c.to == transfer.value(fieldTo) && isSameAsset
}

// claimOf returns the claim of the row that has a signature.
func (p *chainProvider) claimOf(owner Row) claim {
	from := rowVersion{owner.ID, owner.Version, owner.Updated}
	if known, ok := p.claims.Lookup(owner.Reference); ok && known.from == from {
		return known
	}
	c := claim{from: from}
	if s, err := decodeState(p.records.journal, owner); err == nil && s.payload.operation == knot.OpTransfer {
		c.to = s.payload.value(fieldTo)
		c.mint = s.payload.value(fieldMint)
		c.isKnots = hasKnotsTransfer(s)
	}
	p.claims.Put(owner.Reference, c)
	return c
}

// hasKnotsTransfer reports whether a transfer's reference is the transaction that Knot made for it.
func hasKnotsTransfer(s state) bool {
	if s.chain.progress.Signature != s.reference {
		return false
	}
	if s.outcome == Succeeded {
		return successOf(s).By == ""
	}
	return s.outcome == Pending && !s.chain.progress.Foreign // A reply that Knot replayed may be to another request.
}

// notePayee remembers whom a record's transaction paid, if the chain has shown that it is Knot's transfer. The row may be zero.
func (p *chainProvider) notePayee(row Row) {
	if row.Outcome != Succeeded || p.chain.KnowsPayee(row.Reference) {
		return
	}
	if c := p.claimOf(row); c.isKnots {
		p.chain.NotePayee(row.Reference, c.to)
	}
}

// newSharedSearch returns a search for a batch's transfers. It leaves out only the transactions that can hold none of them.
func (p *chainProvider) newSharedSearch(transfers []chaincheck.Transfer) *chaincheck.SharedSearch {
	return chaincheck.NewSharedSearch(transfers, p.claimedBy(state{}, func(owner Row) bool { return p.claimOf(owner).isKnots }))
}

// isShared reports whether another record has a signature that may have paid this one too. If it cannot have, the error is an ErrConflict.
func (p *chainProvider) isShared(ctx context.Context, s state, signature string) (bool, error) {
	owner, err := p.records.ownerOf(ctx, signature)
	if err != nil || owner.ID == "" || owner.ID == s.id {
		return false, err
	}
	if !s.terms().mayShare || p.claimOf(owner).rulesOut(s.payload) {
		return false, cause.Conflictf("%s belongs to %s", signature, owner.ID)
	}
	return true, nil
}

// verifyShare accepts a transaction that another record has, if it made this record's payment too.
func (p *chainProvider) verifyShare(ctx context.Context, s state, r Resolution) (finding, error) {
	tx, err := p.chain.Transactions.Get(ctx, r.Reference)
	switch {
	case tx != nil && chainRecord(s).Transfer.IsLookAlike(tx):
		return acceptShare(s, r, resultOfPayment(s, tx)), nil
	case tx == nil && s.chain.hold.has(r.Reference): // The node listed it once, and may never show it again.
		return acceptShare(s, r, unverifiedResult(s, r.Reference)), nil
	case err != nil:
		return finding{}, err
	}
	return finding{}, cause.Conflictf("%s belongs to another record, and the node does not show that it made this payment too", r.Reference)
}

// acceptShare stores no reference, which only one record can have, and no fees, which that record has.
// It is unverified, because nothing then keeps an equal record from being given the same payment.
func acceptShare(s state, r Resolution, paid result) finding {
	paid.reference = ""
	paid.explorerURL = solana.ExplorerURL(s.account.cluster, r.Reference)
	paid.fee = ""
	paid.networkCost = ""
	return r.acceptUnverified(paid)
}

// signatureOf returns a record's reference or, if it has a share of another record's transaction, that transaction's signature.
func signatureOf(s state) string {
	if s.reference != "" || s.outcome != Succeeded {
		return s.reference
	}
	return solana.SignatureInURL(s.explorerURL)
}

// isPaidWith reports whether a record is paid by a transaction, or by its share of one.
func isPaidWith(s state, signature string) bool {
	return s.outcome == Succeeded && signatureOf(s) == signature
}
