package sandbox

import (
	"math/rand/v2"
	"net/http"
	"time"
)

// A Request is one that reached a provider, or was lost on the way by a [Fault].
type Request struct {
	Time   time.Time
	Method string
	Path   string
	Key    string // the Idempotency-Key or sequence_id, if any
	Status int    // the provider's own answer, even if it was lost; 0 if it has given none
	Fault  Fault  // scripted, or drawn by FaultRate

	// Signature is that of the transaction that Knot broadcast for it, if any, whether or not that landed.
	// For a liquidity call it is that of the first transfer to or from the wallet.
	Signature string
}

// A provider is what Knot and Finrock share: scripts, the network's faults and a log.
type provider struct {
	endpoint
	writes, reads script[Fault]
	transient     []Fault // the faults from which FaultRate draws
	random        *rand.Rand
	log           []*Request
}

func newProvider(b *Sandbox, arrive func(*call), stream uint64, own ...Fault) provider {
	brief := 10 * b.config.blockTime
	return provider{
		endpoint: endpoint{box: b, arrive: arrive, latency: b.config.latency},
		random:   rand.New(rand.NewPCG(b.config.seed, stream)),
		transient: append(own,
			FailBeforePaying, FailAfterPaying, UnavailableAfterPaying, LoseRequest, LoseReply, CutReply,
			Slow(brief), Delayed(brief), BadGateway, BadGatewayBeforePaying, GatewayTimeout, RateLimited),
	}
}

// assignFault gives c its fault, and logs it.
func (p *provider) assignFault(c *call, money bool, key string) {
	if !money {
		c.fault, _ = p.reads.next()
		if c.fault.kind == slow { // a read holds no key
			c.fault.kind = delayed
		}
	} else if f, ok := p.writes.next(); ok {
		c.fault = f
	} else if p.random.Float64() < p.box.config.faultRate {
		c.fault = p.transient[p.random.IntN(len(p.transient))]
	}
	c.logged = &Request{Time: p.box.now, Method: c.method, Path: c.path, Key: key, Fault: c.fault}
	p.log = append(p.log, c.logged)
}

// deliver passes c to serve, unless its fault loses it on the network.
func (p *provider) deliver(c *call, serve func()) {
	switch c.fault.kind {
	case loseRequest:
		c.end(reply{})
	case badGatewayBefore:
		c.end(gatewayPage(http.StatusBadGateway))
	case hangBefore:
	case delayed:
		p.box.after(c, c.fault.delay, serve)
	default:
		serve()
	}
}

// runHandler runs the handler for c, whose key is held. The fault Slow delays it.
func (p *provider) runHandler(c *call, handle func()) {
	if c.fault.kind == slow {
		p.box.after(c, c.fault.delay, handle)
	} else {
		handle()
	}
}

func (p *provider) requests() []Request {
	p.box.lock()
	defer p.box.unlock()
	log := make([]Request, len(p.log))
	for i, r := range p.log {
		log[i] = *r
	}
	return log
}

// A script is a queue of faults.
type script[F any] []F

func (s *script[F]) add(b *Sandbox, faults []F) {
	b.lock()
	defer b.unlock()
	*s = append(*s, faults...)
}

func (s *script[F]) next() (f F, ok bool) {
	if len(*s) == 0 {
		return f, false
	}
	f = (*s)[0]
	*s = (*s)[1:]
	return f, true
}
