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
// payment from this wallet, or if another record to the same recipient has it. If one to another
// recipient has it, the record is paid, as [Event.Unverified] and with no reference. A record that is in doubt is
// checked and resolved as by [Knot.Resolve]. Import returns as [Knot.Check] does. A cancelled
// record is imported all the same, and the error is then [ErrDisputed].
func (k *Knot) Import(ctx context.Context, req TransferRequest, r Resolution) (*Entry, error) {
	o := k.server.transferOrder(req)
	_, err := k.requireChain("Import")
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
	ctx, cancel := k.client.limitTime(ctx)
	defer cancel()
	var payer account
	return k.client.review(ctx, req.Record,
		func(ctx context.Context, record *leasedRecord) (err error) {
			payer, err = k.client.admit(ctx, o, record.state)
			return err
		},
		func(ctx context.Context, record *leasedRecord) (note, err error) {
			asked := record.state
			asked.startOver(req.Record.Kind, payer, o.payload)
			return k.importPayment(ctx, record, asked, r)
		})
}

// importPayment gives a record the payment that r names, if that is what asked asks for.
func (k *Knot) importPayment(ctx context.Context, record *leasedRecord, asked state, r Resolution) (note, err error) {
	isImported := func() bool { return isPaidWith(record.state, r.Reference) }
	if isImported() {
		return nil, record.disputeError()
	}
	// The payment is verified before anything is written, so that a refusal leaves no trace.
	var paid finding
	if record.outcome != Succeeded {
		if paid, err = k.chain.verifyImport(ctx, asked, r); err != nil {
			return nil, err
		}
	}
	if record.outcome != NotExecuted {
		note, err = k.client.checkAndResolve(ctx, record, &r)
		if isImported() && !cause.IsJournal(err) {
			return nil, nil
		}
		if foundUnpaid := record.outcome == NotExecuted && errors.Is(err, ErrConflict); !foundUnpaid {
			return note, err
		}
	}

	record.startOver(asked.kind, asked.account, asked.payload)
	if err := k.client.takeLaneToClaim(ctx, record); err != nil {
		return nil, err
	}
	if shared, err := k.chain.isShared(ctx, record.state, r.Reference); err != nil {
		return nil, err
	} else if shared {
		paid.verdict = acceptShare(record.state, r, paid.verdict.result).verdict
	}
	record.apply(paid)
	return nil, record.disputeError()
}

// verifyImport returns the finding that imports a payment, if it is the one that s asks for.
func (p *chainProvider) verifyImport(ctx context.Context, s state, r Resolution) (finding, error) {
	snapshot, err := p.chain.Snapshot(ctx, *chainRecord(s).Transfer)
	if err == nil {
		err = snapshot.CheckRequest(s.account.cluster)
	}
	if err != nil {
		return finding{}, err
	}
	tx, err := p.chain.Transactions.Get(ctx, r.Reference)
	switch {
	case err != nil:
		return finding{}, err
	case tx == nil:
		return finding{}, cause.Conflictf("the node shows no final transaction %s: check the signature, or use a node with older history", r.Reference)
	case tx.Failed:
		return finding{}, cause.Conflictf("%s failed on chain", r.Reference)
	case !snapshot.Transfer.IsPaidBy(tx):
		return finding{}, cause.Conflictf("%s is not a payment of %s from this wallet to %s", r.Reference, s.payload.value(fieldAmount), s.payload.value(fieldTo))
	}
	s.chain.progress = chaincheck.Progress{Decimals: snapshot.Transfer.Decimals}
	s.chain.hold = hold{}
	found := r.accept(resultOfPayment(s, tx))
	found.part = s.chain
	_, err = p.isShared(ctx, s, r.Reference)
	return found, err
}
