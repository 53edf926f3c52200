package scale

import (
	"context"
	"net"
	"net/http"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// A network carries real HTTP over pipes, which a simulated clock can wait on, and counts what it carries.
type network struct {
	pool     *http.Transport
	server   *http.Server
	accepted chan net.Conn
	closed   chan struct{}

	mu                        sync.Mutex
	down                      bool
	open                      int
	peakConns, peakGoroutines int
	sent                      []time.Time // of requests to the provider
}

const (
	providerHost = "provider.invalid"
	nodeHost     = "node.invalid"
)

func newNetwork(provider, node http.Handler) *network {
	n := &network{accepted: make(chan net.Conn), closed: make(chan struct{})}
	n.pool = &http.Transport{DialContext: n.dial, MaxIdleConnsPerHost: 256, IdleConnTimeout: 90 * time.Second}
	hosts := http.NewServeMux()
	hosts.Handle(providerHost+"/", provider)
	hosts.Handle(nodeHost+"/", node)
	n.server = &http.Server{Handler: hosts}
	go func() { _ = n.server.Serve(pipeListener{n}) }()
	return n
}

func (n *network) close() {
	n.pool.CloseIdleConnections()
	n.server.Close()
}

func (n *network) setDown(down bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.down = down
}

func (n *network) RoundTrip(req *http.Request) (*http.Response, error) {
	n.mu.Lock()
	// One reading can be too high, while the runtime moves ended goroutines between its free lists.
	n.peakGoroutines = max(n.peakGoroutines, min(runtime.NumGoroutine(), runtime.NumGoroutine(), runtime.NumGoroutine()))
	if req.URL.Host == providerHost {
		n.sent = append(n.sent, time.Now())
	}
	n.mu.Unlock()
	return n.pool.RoundTrip(req)
}

func (n *network) dial(_ context.Context, _, address string) (net.Conn, error) {
	n.mu.Lock()
	if n.down && address == providerHost+":80" {
		n.mu.Unlock()
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	n.open++
	n.peakConns = max(n.peakConns, n.open)
	n.mu.Unlock()

	client, server := net.Pipe()
	select {
	case n.accepted <- server:
	case <-n.closed:
		server.Close()
	}
	return countedConn{client, sync.OnceFunc(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.open--
	})}, nil
}

type countedConn struct {
	net.Conn
	uncount func()
}

func (c countedConn) Close() error {
	c.uncount()
	return c.Conn.Close()
}

type pipeListener struct{ *network }

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l pipeListener) Close() error { close(l.closed); return nil }
func (pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }

// rate returns the mean number of requests to the provider in a second, and the most in any one second.
func (n *network) rate(from time.Time, span time.Duration) (mean float64, peak int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	seconds := make([]int, span/time.Second+1)
	total := 0
	for _, at := range n.sent {
		if d := at.Sub(from); d >= 0 && d < span {
			total++
			seconds[d/time.Second]++
			peak = max(peak, seconds[d/time.Second])
		}
	}
	return float64(total) / span.Seconds(), peak
}
