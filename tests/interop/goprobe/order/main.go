// This program measures the order in which Go's HTTP/2 client gives streams to waiting requests.
// It fills a connection with watches, queues more watches one after another, and then makes room
// in one of three ways. It prints one JSON line for each trial. It needs Go 1.11 or newer.
//
//	free       cancels the open watches one at a time
//	reconnect  closes the connection, so every open watch is sent again, and then sends a GET
//	follow     lets a short watch end, whose caller at once sends a GET
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"flag"
	"io"
	"io/ioutil"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

const (
	get   = "/api/v1/namespaces/default"
	watch = "/api/v1/namespaces/default/configmaps?fieldSelector=metadata.name%3Dnone&resourceVersion=0&watch=true"
	pause = 20 * time.Millisecond
)

var (
	server  = flag.String("server", "", "the apiserver's URL")
	token   = flag.String("token", "", "a bearer token")
	ca      = flag.String("ca", "", "the PEM file to trust")
	mode    = flag.String("mode", "free", "free, reconnect or follow")
	limit   = flag.Int("limit", 20, "the server's limit on streams")
	waiters = flag.Int("waiters", 10, "how many watches wait")
	trials  = flag.Int("trials", 1, "how often to measure")
)

type trial struct {
	// Order lists the waiters that got a stream, each by its place in the queue.
	Order []int `json:"order"`
	// Answered counts the GETs that got a stream. A second one follows the first, as in a heartbeat.
	Answered int `json:"answered"`

	mu     sync.Mutex
	conns  []net.Conn
	client *http.Client
}

func newTrial(roots *x509.CertPool) *trial {
	t := &trial{Order: []int{}}
	// Go 1.11 turns HTTP/2 on only for a bare Transport, so it is customised afterwards.
	transport := &http.Transport{}
	transport.CloseIdleConnections()
	if transport.TLSClientConfig == nil {
		transport.TLSClientConfig = &tls.Config{NextProtos: []string{"h2"}}
	}
	transport.TLSClientConfig.RootCAs = roots
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{}).DialContext(ctx, network, address)
		if err == nil {
			t.mu.Lock()
			t.conns = append(t.conns, conn)
			t.mu.Unlock()
		}
		return conn, err
	}
	t.client = &http.Client{Transport: transport}
	return t
}

// send calls opened when the headers arrive, and returns when the response ends.
func (t *trial) send(ctx context.Context, path string, opened func()) bool {
	request, _ := http.NewRequest("GET", *server+path, nil)
	request.Header.Set("Authorization", "Bearer "+*token)
	response, err := t.client.Do(request.WithContext(ctx))
	if err != nil {
		return false
	}
	defer response.Body.Close()
	opened()
	io.Copy(ioutil.Discard, response.Body)
	return true
}

// hold keeps a watch open, as a reflector does.
func (t *trial) hold(ctx context.Context, opened func()) {
	for ctx.Err() == nil {
		if !t.send(ctx, watch, opened) {
			time.Sleep(time.Second)
		}
	}
}

func (t *trial) closeConnections() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, conn := range t.conns {
		conn.Close()
	}
	t.conns = nil
}

func (t *trial) run() {
	ctx, stop := context.WithCancel(context.Background())
	defer t.closeConnections()
	defer stop()
	answered := make(chan int, 1)
	sendGet := func() {
		soon, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		count := 0
		for count < 2 && t.send(soon, get, func() {}) {
			count++
		}
		answered <- count
	}
	var cancels []context.CancelFunc
	for i := 0; i < *limit; i++ {
		own, cancel := context.WithCancel(ctx)
		cancels = append(cancels, cancel)
		var once sync.Once
		open := make(chan bool)
		opened := func() { once.Do(func() { close(open) }) }
		if *mode == "follow" && i == *limit-1 {
			go func() { t.send(own, watch+"&timeoutSeconds=1", opened); sendGet() }()
		} else {
			go t.hold(own, opened)
		}
		<-open
	}
	served := make(chan int, 2**waiters)
	for i := 0; i < *waiters; i++ {
		place := i
		go t.hold(ctx, func() { served <- place })
		time.Sleep(pause)
	}
	switch *mode {
	case "free":
		for _, cancel := range cancels[:*waiters] {
			cancel()
			time.Sleep(3 * pause)
		}
		sendGet()
	case "reconnect":
		t.closeConnections()
		sendGet()
	}
	t.Answered = <-answered
	time.Sleep(time.Second)
	for len(served) > 0 {
		t.Order = append(t.Order, <-served)
	}
}

func main() {
	flag.Parse()
	pem, err := ioutil.ReadFile(*ca)
	roots := x509.NewCertPool()
	if err != nil || !roots.AppendCertsFromPEM(pem) {
		log.Fatal("cannot load the CA file: ", err)
	}
	for i := 0; i < *trials; i++ {
		t := newTrial(roots)
		t.run()
		json.NewEncoder(os.Stdout).Encode(t)
	}
}
