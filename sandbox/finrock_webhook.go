package sandbox

import (
	"bytes"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

// webhookTimeout is how long a receiver has to answer. Finrock does not publish its own.
const webhookTimeout = 30 * time.Second

// resendWaits are the waits after each delivery that was not answered with 200.
var resendWaits = []time.Duration{30 * time.Second, 60 * time.Second, 90 * time.Second, 120 * time.Second, 180 * time.Second}

// webhookKey has 1024 bits, as the key that Finrock publishes appears to.
var webhookKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		panic(err)
	}
	return key
})

// A Webhook is one delivery of one of Finrock's events.
type Webhook struct {
	Time      time.Time // when it was sent
	ID        string    // the transaction's id
	Status    string    // the transaction's status in the event
	Body      string
	Signature string // the header x-signature
	Attempt   int    // 1 for the first delivery, and up to 6
	Answer    int    // the receiver's HTTP status, or 0 if it gave none
}

// A webhookReceiver is where events are sent.
type webhookReceiver struct {
	url string
	// send returns the HTTP status of the answer, or 0 if there is none.
	send func(*http.Request) int
}

// webhooks is the state of Finrock's webhook sender.
type webhooks struct {
	receiver *webhookReceiver // nil while webhooks are off
	log      []Webhook
}

// SendWebhooks makes Finrock POST a transaction to h, with no socket, each time
// its status changes: to Pending, to Processing, to its last status, and by
// [Finrock.SetStatus]. Call it before the transactions are created. A nil h
// turns webhooks off, and drops those that are waiting to be sent again.
//
// An event that is not answered with 200 within 30 seconds is sent again after
// waits of 30, 60, 90, 120 and 180 seconds, with its old status. Each delivery
// has its own goroutine, so events can overlap and arrive out of order.
// [Sandbox.Close] stops them, and waits for h to return.
func (f *Finrock) SendWebhooks(h http.Handler) {
	if h == nil {
		f.setReceiver(nil)
		return
	}
	f.setReceiver(&webhookReceiver{
		url:  "https://receiver.sandbox.invalid/",
		send: func(r *http.Request) int { return callHandler(h, r) },
	})
}

// SendWebhooksTo is like [Finrock.SendWebhooks], but sends real requests to an
// http or https URL. It uses no proxy and follows no redirect.
func (f *Finrock) SendWebhooksTo(rawURL string) error {
	u, err := url.Parse(rawURL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return errors.New("sandbox: a webhook URL must start with http:// or https:// and name a host")
	}
	transport := &http.Transport{DisableKeepAlives: true}
	f.setReceiver(&webhookReceiver{url: rawURL, send: func(r *http.Request) int {
		if password, ok := u.User.Password(); ok {
			r.SetBasicAuth(u.User.Username(), password)
		}
		response, err := transport.RoundTrip(r)
		if err != nil {
			return 0
		}
		response.Body.Close()
		return response.StatusCode
	}})
	return nil
}

func (f *Finrock) setReceiver(r *webhookReceiver) {
	f.box.lock()
	defer f.box.unlock()
	f.webhooks.receiver = r
}

// WebhookKey returns the key that verifies the header x-signature. It is
// generated once per process, when it is first needed.
func (*Finrock) WebhookKey() *rsa.PublicKey { return &webhookKey().PublicKey }

// SignWebhook returns the x-signature of a body: RSA with SHA-512, PKCS #1
// v1.5, in base64. Use it to make events that the sandbox does not send, such
// as a deposit's or another customer's. Finrock does not document the padding or
// the encoding, so they are inferred.
func (*Finrock) SignWebhook(body []byte) string {
	sum := sha512.Sum512(body)
	signature, err := rsa.SignPKCS1v15(nil, webhookKey(), crypto.SHA512, sum[:])
	if err != nil {
		panic(err)
	}
	return base64.StdEncoding.EncodeToString(signature)
}

// Webhooks returns a copy of the log of deliveries, in the order in which they ended.
func (f *Finrock) Webhooks() []Webhook {
	f.box.lock()
	defer f.box.unlock()
	return slices.Clone(f.webhooks.log)
}

// announce sends an event if w's status has changed, and looks again when it will next change.
func (f *Finrock) announce(w *withdrawal) {
	if f.webhooks.receiver == nil {
		return
	}
	now := f.box.now
	if status, since := w.statusAt(now); status != w.announced {
		w.announced = status
		event := Webhook{ID: w.payment.Reference, Status: status, Body: string(w.render(status, since)), Attempt: 1}
		f.box.goAfter(f.latency, func() { f.deliverWebhook(event) })
	}
	next := w.halfway()
	if !next.After(now) {
		next = w.ends
	}
	if next.After(now) {
		f.box.goAfter(next.Sub(now), func() {
			f.box.lock()
			defer f.box.unlock()
			f.announce(w)
		})
	}
}

// deliverWebhook makes one delivery, and schedules the next if this one fails.
// The lock is not held meanwhile, because the receiver will call Finrock.
func (f *Finrock) deliverWebhook(event Webhook) {
	f.box.lock()
	receiver := f.webhooks.receiver
	event.Time = f.box.now
	f.box.unlock()
	if receiver == nil {
		return
	}
	event.Signature = f.SignWebhook([]byte(event.Body))
	event.Answer = receiver.post(f.box.ctx, event)

	f.box.lock()
	defer f.box.unlock()
	f.webhooks.log = append(f.webhooks.log, event)
	if event.Answer != http.StatusOK && event.Attempt <= len(resendWaits) {
		wait := resendWaits[event.Attempt-1]
		event.Attempt++
		f.box.goAfter(wait, func() { f.deliverWebhook(event) })
	}
}

// post returns the status with which the receiver answered in time, or 0.
func (r *webhookReceiver) post(ctx context.Context, event Webhook) int {
	ctx, cancel := context.WithTimeout(ctx, webhookTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url, bytes.NewBufferString(event.Body))
	if err != nil {
		return 0
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Signature", event.Signature)
	status := r.send(request)
	if ctx.Err() != nil {
		return 0
	}
	return status
}

// callHandler serves a request in process. It returns the status of the
// answer, or 0 if the handler aborts. Any other panic is the test's to see.
func callHandler(h http.Handler, r *http.Request) (status int) {
	defer func() {
		p := recover()
		if err, _ := p.(error); p != nil && !errors.Is(err, http.ErrAbortHandler) {
			panic(p)
		}
	}()
	w := &statusRecorder{header: http.Header{}}
	h.ServeHTTP(w, r)
	w.WriteHeader(http.StatusOK)
	return w.status
}

// A statusRecorder keeps a response's status, and discards its body.
type statusRecorder struct {
	header http.Header
	status int
}

func (w *statusRecorder) Header() http.Header { return w.header }

func (w *statusRecorder) WriteHeader(status int) {
	if w.status < http.StatusOK {
		w.status = status
	}
}

func (w *statusRecorder) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return len(p), nil
}
