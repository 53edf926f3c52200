package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/text"
)

// Import journals a transfer that was already paid, as by older code or by hand. From
// then on the record is never sent, and the payment holds no other record. It sends
// nothing, and needs SolanaRPC. Importing the same payment again changes nothing.
//
// r must say Succeeded, with the payment's signature. No signature is taken on trust:
// the error is [ErrConflict] if the node does not show it as final, if it is not this
// payment from this wallet, or if another record has it. A record that is in doubt is
// checked and resolved as by [Knot.Resolve]. Import returns as [Knot.Check] does.
func (k *Knot) Import(ctx context.Context, req TransferRequest, r Resolution) (*Entry, error) {
	o := k.client.transferOrder(req)
	chain, err := k.client.requireChain("Import")
	err = cmp.Or(err, req.Record.validate(), o.invalid)
	switch {
	case err != nil:
	case r.Outcome != Succeeded:
		err = cause.Invalidf("Outcome %v: Import takes only Succeeded", r.Outcome)
	case !solana.IsSignature(text.Trim(r.Reference)):
		err = cause.Invalidf("Reference %s: it is not a 64-byte base58 signature", text.Quote(r.Reference))
	default:
		err = r.clean()
	}
	if err != nil {
		return nil, fmt.Errorf("payonce: %w", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, chain.api.policy.MaxElapsed, cause.ErrMaxElapsed)
	defer cancel()
	p := &payment{client: chain.client, order: o, id: req.Record.SequenceID()}
	return p.entryAfter(ctx, p.id, repeatIfRaced(ctx, func() error { return chain.importPayment(ctx, p, r) }))
}

func (p *chainProvider) importPayment(ctx context.Context, call *payment, r Resolution) error {
	record, err := p.acquire(ctx, call.id, func(record *leasedRecord) error { return call.admit(ctx, record) })
	if err != nil {
		return err
	}
	defer record.stopRenewing()
	if record.reference == r.Reference && record.outcome == Succeeded {
		return nil
	}

	// The payment is verified before anything is written, so that a refusal leaves no trace.
	asked := record.state
	asked.startOver(call.order.record.Kind, call.payer, call.order.payload)
	var tx *solana.Transaction
	if record.outcome != Succeeded {
		if tx, asked.progress, err = p.verifyImport(ctx, asked, r.Reference); err != nil {
			return err
		}
	}
	if record.outcome != NotExecuted {
		switch err := p.checkAndResolve(ctx, record, &r); {
		case record.outcome == Succeeded && record.reference == r.Reference && !cause.IsJournal(err):
			return nil
		case record.outcome == NotExecuted && errors.Is(err, ErrConflict):
			return errRaced // The check has found the record's own sends unpaid, so the import starts over.
		default:
			return err
		}
	}

	// A record that is in doubt in the lane is settled first, because the payment may be its own.
	record.startOver(asked.kind, asked.account, asked.payload)
	if err = p.takeLane(ctx, record); err == nil {
		err = p.refuseIfOwned(ctx, record.state, r)
	}
	if err == nil {
		found := r.accept(resultOfPayment(asked, tx))
		found.progress = &asked.progress
		record.apply(found)
	}
	return cause.After(record.release(ctx, nil), err)
}

// verifyImport returns the transaction with the signature, if it is the payment that s asks for.
func (p *chainProvider) verifyImport(ctx context.Context, s state, signature string) (*solana.Transaction, chaincheck.Progress, error) {
	snapshot, err := p.readAccounts(ctx, s)
	if err != nil {
		return nil, chaincheck.Progress{}, err
	}
	t := snapshot.Transfer
	tx, err := p.chain.Transactions.Get(ctx, signature)
	switch {
	case err != nil:
	case tx == nil:
		err = cause.Conflictf("the node shows no final transaction %s: check the signature, or use a node with older history", signature)
	case tx.Failed:
		err = cause.Conflictf("%s failed on chain", signature)
	case !t.MayBe(tx) || !t.Matches(tx):
		err = cause.Conflictf("%s is not a payment of %s from this wallet to %s", signature, s.payload.amount, s.payload.to)
	default:
		err = p.refuseIfOwned(ctx, s, Resolution{Reference: signature})
	}
	return tx, chaincheck.Progress{Decimals: t.Decimals}, err
}
