package payonce

import (
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/payonce/payonce/internal/finrock"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/wait"
)

// maxEvent limits a webhook's body, in bytes.
const maxEvent = 256 << 10

// Webhook returns a handler for Finrock's webhooks. key is the one that Finrock
// publishes. An event only prompts a read: the handler verifies its signature, reads the
// transaction from Finrock, saves it in the journal, wakes this client's calls of
// [Finrock.Wait], and calls changed. So a forged, repeated, late or foreign event
// changes nothing.
//
// changed may be nil. It gets the transaction as Finrock shows it now, and may get
// the same status more than once. That can be any transaction of the wallet's, such
// as a deposit, except a failed one whose record has moved on to another. Take the outcome
// from the entry of [Transaction.Record], which also shows a dispute. One handler's calls for one transaction never overlap.
//
// If the read, the save or changed fails, the answer is 503, so that Finrock sends
// the event again. Finrock gives up within minutes, so keep polling as well.
func (f *Finrock) Webhook(key *rsa.PublicKey, changed func(context.Context, *Transaction) error) http.Handler {
	return &webhook{finrock: f, key: key, changed: changed}
}

type webhook struct {
	finrock *Finrock
	key     *rsa.PublicKey
	changed func(context.Context, *Transaction) error
	turns   wait.Queues // by transaction
}

// ServeHTTP answers with a status alone. The cause of a failure goes to the log, and not to the sender.
func (h *webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, err := h.serve(w, r)
	if log := h.finrock.client.log; log != nil && err != nil {
		log.LogAttrs(r.Context(), slog.LevelWarn, "payonce webhook failed", slog.Int("status", status), slog.String("error", err.Error()))
	}
	w.WriteHeader(status)
}

func (h *webhook) serve(w http.ResponseWriter, r *http.Request) (status int, err error) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return http.StatusMethodNotAllowed, errors.New("the method is not POST")
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxEvent))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return http.StatusRequestEntityTooLarge, fmt.Errorf("the body is over the limit of %d bytes", maxEvent)
	} else if err != nil {
		return http.StatusBadRequest, fmt.Errorf("reading the body: %w", err)
	}
	if err := finrock.VerifyEvent(h.key, body, r.Header.Get(finrock.SignatureHeader)); errors.Is(err, finrock.ErrNotSigned) {
		return http.StatusUnauthorized, err
	} else if err != nil {
		return http.StatusInternalServerError, err
	}
	id, err := finrock.EventID(body)
	if err != nil {
		return http.StatusBadRequest, err
	}
	if err := h.follow(r.Context(), id); err != nil {
		return http.StatusServiceUnavailable, fmt.Errorf("transaction %s: %w", id, err)
	}
	return http.StatusOK, nil
}

// follow reads a transaction, and passes it on to the journal, the waiters and the caller.
func (h *webhook) follow(ctx context.Context, id string) error {
	// Events take turns, so that an older read is never passed on after a newer one.
	ticket := h.turns.Ticket(id)
	defer ticket.Leave()
	if err := ticket.Wait(ctx); err != nil {
		return err
	}

	p := h.finrock.provider
	tx, err := p.get(httpx.WithPriority(ctx, httpx.Lookup), id)
	if httpx.HasStatus(err, http.StatusNotFound) && !p.mayOwn(ctx, id) {
		return nil // It is another wallet's. One of this wallet's may only not be readable yet.
	}
	if err != nil {
		return err
	}
	saved, err := h.finrock.saveTransaction(ctx, tx)
	if err != nil {
		return err
	}
	if endsWait(tx) {
		h.finrock.waiters.wake(tx)
	}
	// Once a failure has been re-issued, to report it could make the caller refund a record that is paid.
	if h.changed == nil || saved.hasMovedOnFrom(tx) {
		return nil
	}
	if err := h.changed(ctx, publicTransaction(tx, saved.named())); err != nil {
		return fmt.Errorf("changed: %w", err)
	}
	return nil
}

// mayOwn reports whether the journal has a transaction as this wallet's, or cannot be asked.
func (p *finrockProvider) mayOwn(ctx context.Context, id string) bool {
	if p.records.journal == nil {
		return false
	}
	record, err := p.records.peek(ctx, ByReference, id)
	if err != nil {
		return !errors.Is(err, ErrNotFound)
	}
	return p.payer.exactConflictWith(record.account) == nil
}

// waiters holds a client's running calls of Wait. The zero value is ready to use.
type waiters struct {
	mu   sync.Mutex
	byID map[string][]*waiter
}

// A waiter is one call of Wait.
type waiter struct {
	id          string // in lower case, as Finrock's ids match in any
	stopPolling func()
	final       atomic.Pointer[finrock.Transaction] // set by a webhook
}

func (ws *waiters) add(id string, stopPolling func()) *waiter {
	w := &waiter{id: strings.ToLower(id), stopPolling: stopPolling}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.byID == nil {
		ws.byID = map[string][]*waiter{}
	}
	ws.byID[w.id] = append(ws.byID[w.id], w)
	return w
}

func (ws *waiters) remove(w *waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.byID[w.id] = slices.DeleteFunc(ws.byID[w.id], func(other *waiter) bool { return other == w })
	if len(ws.byID[w.id]) == 0 {
		delete(ws.byID, w.id)
	}
}

// wake gives each waiter for a transaction its own copy of the final read.
func (ws *waiters) wake(tx *finrock.Transaction) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.byID[strings.ToLower(tx.ID)] {
		w.final.Store(new(*tx))
		w.stopPolling()
	}
}
