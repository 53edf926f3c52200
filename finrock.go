package payonce

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/finrock"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/text"
	"github.com/payonce/payonce/internal/wait"
)

// A finrockPart is what a record keeps about its re-issues. finrock_revive.go explains the two lists.
type finrockPart struct {
	replaced  []string // the transactions before the current one, which failed and were re-issued
	abandoned []string // those after it, which were left when Finrock revived it

	reissuesBeforeCorrection int  // how many of the replaced had another payload
	payloadLocked            bool // it was resolved as unpaid, though its sequence id may have reached Finrock
}

func (f finrockPart) storeIn(p *parts) { p.finrock = f }

// hasUnansweredRequest reports whether a request may have made a transaction that the record does not know.
// That outlasts a revival of an earlier transaction, and its second failure.
func hasUnansweredRequest(s state) bool {
	return s.finrock.payloadLocked && lastWord(s).Ending != EndingAccepted
}

func finrockTerms(s *state) terms {
	t := terms{
		retry:     finrockStyle.rules(),
		keyLife:   wait.Forever,
		mayChange: s.reference != "" || len(s.finrock.replaced) > 0,
		problem:   transactionError(s.transaction),
	}
	switch {
	case s.finrock.payloadLocked:
		t.locked = "its first request may have reached Finrock, so only that request can be sent again"
	case len(s.finrock.replaced) > 0:
		t.locked = "it has been re-issued, so it keeps its wallet, and only Reissue can correct it"
	}
	return t
}

// A finrockProvider pays through Finrock. Finrock remembers sequence ids, so it is always safe to send one again.
type finrockProvider struct {
	withoutSearch
	api     *api
	records reader
	payer   account // the client's account, with the wallet's name
}

// isOfHost reports whether a record is Finrock's at this client's host, whatever its wallet.
func (p *finrockProvider) isOfHost(s state) bool {
	return account{provider: p.payer.provider, host: p.payer.host}.exactConflictWith(s.account) == nil
}

// identify accepts the record's name for the wallet if Finrock shows one of the
// record's transactions to this API key. The default name changes with the key.
func (p *finrockProvider) identify(ctx context.Context, s state) (account, error) {
	payer := p.payer
	known := cmp.Or(s.reference, s.finrock.lastReplaced())
	hasOtherName := p.isOfHost(s) && s.account.wallet != payer.wallet
	if known == "" || !hasOtherName {
		return payer, nil
	}
	switch _, err := p.get(ctx, known); {
	case err == nil:
		payer.alias = s.account.wallet
	case !httpx.HasStatus(err, http.StatusNotFound) && !httpx.HasStatus(err, http.StatusForbidden):
		return payer, fmt.Errorf("asking whether this key is of the record's wallet, %s: %w", s.account.wallet, err)
	}
	return payer, nil
}

// check reads the record's transaction, if its id is known, and then its others: Finrock can revive any of them.
func (p *finrockProvider) check(ctx context.Context, s state) (finding, error) {
	if s.isAccepted() { // No send waits for these reads.
		ctx = httpx.WithPriority(ctx, max(httpx.PriorityOf(ctx), httpx.Lookup))
	}
	if s.reference == "" {
		return p.checkOthers(ctx, s)
	}
	tx, err := p.get(ctx, s.reference)
	if err != nil {
		return finding{}, fmt.Errorf("%w: %w", errStatusUnread, err)
	}
	current := observeTransaction(s, tx)
	switch {
	case len(otherTransactions(s)) == 0, current.disputes():
		return current, nil
	case current.changesOutcomeOf(s): // What the others mean depends on the outcome, so that is journalled first.
		current.more = true
		return current, nil
	}
	other, err := p.checkOthers(ctx, s)
	if other.verdict == nil {
		return current, err
	}
	return other, err
}

// checkOthers reads the transactions that are not the record's current one, until it finds one that Finrock has revived.
func (p *finrockProvider) checkOthers(ctx context.Context, s state) (finding, error) {
	for _, id := range otherTransactions(s) {
		switch tx, err := p.get(ctx, id); {
		case err != nil && s.isAccepted():
			return finding{}, fmt.Errorf("%w: %w", errStatusUnread, err)
		case err != nil: // A send would follow.
			return finding{}, err
		case !hasFailed(tx):
			found := observeTransaction(s, tx)
			found.more = found.changesOutcomeOf(s) // Yet another may have been revived.
			return found, nil
		}
	}
	return finding{}, nil
}

// confirmUnpaid reads all of the record's transactions.
func (p *finrockProvider) confirmUnpaid(ctx context.Context, s state) (finding, error) {
	if hasUnansweredRequest(s) {
		return finding{}, onlyASendError("the record was resolved as unpaid, but its request may have reached Finrock")
	}
	if err := falseRefusalError(s); err != nil {
		return finding{}, err
	}
	return p.check(ctx, s)
}

// prepare refuses a bad destination, unless the journal shows that Finrock may have
// the request already: only sending it again can settle such a record.
func (p *finrockProvider) prepare(_ context.Context, s state, o order) (request, finding, error) {
	mayHaveArrived := s.outcome != NotExecuted || s.finrock.payloadLocked
	mustResend := mayHaveArrived && p.records.journal != nil
	if o.refusal != nil && !mustResend {
		return request{}, finding{}, o.refusal
	}
	id := currentSequenceID(s)
	body := finrock.TransactionBody(id, s.payload.value(fieldAsset), s.payload.value(fieldAmount), s.payload.value(fieldDestination))
	req := p.api.newRequest(http.MethodPost, finrock.TransactionPath, body)
	req.firstKey = id
	req.keyInBody = true
	return req, finding{}, nil
}

func (p *finrockProvider) readReply(s state, a *attempt) finding {
	if a.Status == http.StatusConflict { // Finrock's errors are not documented, so any 409 may mean this.
		a.facts = facts{ending: EndingInProgress}
	}
	if a.ending != EndingAccepted {
		return finding{}
	}
	tx, err := readTransaction(a)
	if err == nil && cmp.Or(tx.SequenceID, a.key) != a.key {
		err = fmt.Errorf("it is about another sequence_id, %s", tx.SequenceID)
	}
	if err != nil {
		a.reject(err)
		return finding{}
	}
	tx.SequenceID = a.key
	outcome := Status(tx.Status).Outcome()
	// A replayed reply can be stale, or be to another payload, which only its amount would show.
	isBareSuccess := outcome == Succeeded && tx.Amount == ""
	if a.unconfirmed = outcome == Failed || isBareSuccess; isBareSuccess {
		outcome = Pending
	}
	return finding{verdict: &verdict{outcome: outcome, result: resultOfTransaction(s, tx)}}
}

func (p *finrockProvider) verifyResolution(ctx context.Context, s state, r Resolution) (finding, error) {
	if r.Outcome == NotExecuted { // The same id is sent again, and Finrock pays it once.
		if revived, err := p.checkOthers(ctx, s); err != nil || revived.disputes() {
			return finding{}, cmp.Or(err, s.disputeError())
		}
		found := r.accept(result{})
		s.finrock.payloadLocked = true
		found.part = s.finrock
		return found, nil
	}
	tx, err := p.get(ctx, r.Reference)
	if httpx.HasStatus(err, http.StatusNotFound) {
		return finding{}, cause.Conflictf("Finrock has no transaction %s: give the transaction's id, not its hash on chain, and check it for a typing mistake", r.Reference)
	}
	if err != nil {
		return finding{}, err
	}
	paid := resultOfTransaction(s, tx)
	switch {
	case Status(tx.Status) != StatusSuccess:
		return finding{}, cause.Conflictf("the transaction %s is %s", tx.ID, tx.Status)
	case tx.SequenceID != "" && recordOf(tx) != s.id:
		return finding{}, cause.Conflictf("the transaction %s is for %s", tx.ID, tx.SequenceID)
	case paid.mismatch != "":
		return finding{}, cause.Conflictf("the transaction %s is another payment: %s", tx.ID, paid.mismatch)
	}
	found := r.accept(paid)
	found.part = makeCurrent(s, tx.ID)
	return found, nil
}

// get reads a transaction from Finrock.
func (p *finrockProvider) get(ctx context.Context, id string) (tx *finrock.Transaction, err error) {
	req := p.api.newRequest(http.MethodGet, finrock.TransactionPath+"/"+url.PathEscape(id), nil)
	req.readReply = whenAccepted(func(a *attempt) (err error) {
		if tx, err = readTransaction(a); err == nil && !strings.EqualFold(tx.ID, id) {
			err = fmt.Errorf("it is about another transaction, %s", tx.ID)
		}
		return err
	})
	if err := p.api.read(ctx, req); err != nil {
		return nil, err
	}
	return tx, nil
}

func readTransaction(a *attempt) (*finrock.Transaction, error) {
	tx, err := finrock.ReadTransaction(a.Body, a.Secrets())
	if err == nil {
		tx.Status = string(Status(tx.Status).canonical())
	}
	return tx, err
}

func resultOfTransaction(s state, tx *finrock.Transaction) result {
	mismatch := tx.Mismatch(s.payload.value(fieldAsset), s.payload.value(fieldAmount), s.payload.value(fieldDestination))
	return result{reference: tx.ID, explorerURL: tx.ExplorerURL, replies: replies{transaction: tx}, mismatch: mismatch}
}

// transactionError returns the error of a transaction that waiting will not complete, or nil.
func transactionError(tx *finrock.Transaction) error {
	switch {
	case tx == nil:
		return nil
	case Status(tx.Status).canonical() == StatusAMLBlocked:
		return cause.Manualf("Finrock holds the transaction %s as %s", tx.ID, tx.Status)
	case Status(tx.Status).Outcome() != Failed:
		return nil
	case tx.FailureReason != "":
		return cause.Manualf("the transaction %s ended as %s (%s)", tx.ID, tx.Status, tx.FailureReason)
	}
	return cause.Manualf("the transaction %s ended as %s", tx.ID, tx.Status)
}

// transactionSpend ignores letter case. No two real recipients differ only in that, and Finrock's assets do not.
func transactionSpend(s *state) spend {
	return spend{
		to:     strings.ToLower(s.payload.value(fieldDestination)),
		asset:  strings.ToUpper(s.payload.value(fieldAsset)),
		amount: amount.Parse(s.payload.value(fieldAmount)),
		at:     s.lastSent,
	}
}

// finrockLimitAsset returns the asset of a [Limit] as [transactionSpend] has it.
func finrockLimitAsset(field, typed string) (string, error) {
	asset, err := text.ParseName(field, typed)
	return strings.ToUpper(asset), err
}

// describeTransaction adds to an entry what its transaction shows.
func describeTransaction(s *state, e *Entry) {
	tx := s.transaction
	e.Status = Status(tx.Status).canonical()
	e.Hash = tx.Hash
	e.NetworkFee = tx.NetworkFee.Decimal()
	if s.outcome != Succeeded {
		return
	}
	e.PaidAt = cmp.Or(tx.Updated(), tx.Created())
	// Finrock echoes an amount through a float, so the record's own is more exact. One that Finrock contradicts is left out.
	if s.mismatch == "" && s.dispute == "" {
		e.Delivered = amount.Parse(s.payload.value(fieldAmount))
	}
}
