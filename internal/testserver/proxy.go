package testserver

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A Proxy stands between clients and a Server, as a network that can be made
// slow or unreliable. It starts out passing everything on at once.
type Proxy struct {
	Addr string // host:port, for clients

	server   *Server
	listener net.Listener
	running  sync.WaitGroup

	delay    atomic.Int64 // each way, as a Duration
	dropping atomic.Bool
	losing   atomic.Bool

	mu      sync.Mutex
	current context.Context // ends when the connections made so far are cut
	cut     context.CancelFunc
}

// Proxy runs a proxy to s until its Stop is called. It outlives a restart of s.
func (s *Server) Proxy() (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Addr: listener.Addr().String(), server: s, listener: listener}
	p.current, p.cut = context.WithCancel(context.Background())
	p.running.Go(p.accept)
	return p, nil
}

// SetDelay adds d to each round trip, half on each way.
func (p *Proxy) SetDelay(d time.Duration) { p.delay.Store(int64(d / 2)) }

// DropReplies sets whether the server's replies are thrown away. Requests still reach it.
func (p *Proxy) DropReplies(drop bool) { p.dropping.Store(drop) }

// LoseNextReply throws the next reply away and cuts its connection, so that the
// client cannot tell whether the server acted.
func (p *Proxy) LoseNextReply() { p.losing.Store(true) }

// Cut closes every open connection. New ones are still accepted.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	p.current, p.cut = context.WithCancel(context.Background())
}

// Stop closes the proxy and its connections, and waits for its goroutines.
func (p *Proxy) Stop() {
	_ = p.listener.Close() // it fails only if it is closed already
	p.mu.Lock()
	p.cut()
	p.mu.Unlock()
	p.running.Wait()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		ctx := p.current
		p.mu.Unlock()
		p.running.Go(func() { p.relay(ctx, client) })
	}
}

// relay serves one connection until either side closes it, or ctx ends.
func (p *Proxy) relay(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.server.Addr)
	if err != nil {
		return
	}
	defer server.Close()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	pipe := func(from, to net.Conn, passes func() bool) {
		inTransit := make(chan packet, 1024)
		p.running.Go(func() { p.read(ctx, from, inTransit, passes) })
		p.running.Go(func() {
			deliver(ctx, inTransit, to)
			hangUp()
		})
	}
	pipe(client, server, func() bool { return true })
	pipe(server, client, func() bool {
		if p.losing.CompareAndSwap(true, false) {
			hangUp()
			return false
		}
		return !p.dropping.Load()
	})
	<-ctx.Done()
}

type packet struct {
	data []byte
	due  time.Time
}

func (p *Proxy) read(ctx context.Context, from net.Conn, inTransit chan<- packet, passes func() bool) {
	defer close(inTransit)
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if !passes() {
			continue
		}
		select {
		case inTransit <- packet{bytes.Clone(buffer[:n]), time.Now().Add(time.Duration(p.delay.Load()))}:
		case <-ctx.Done():
			return
		}
	}
}

func deliver(ctx context.Context, inTransit <-chan packet, to net.Conn) {
	for packet := range inTransit {
		select {
		case <-time.After(time.Until(packet.due)):
		case <-ctx.Done():
			return
		}
		if _, err := to.Write(packet.data); err != nil {
			return
		}
	}
}
