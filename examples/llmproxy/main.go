// Llmproxy stands before a language model's provider, and limits the requests,
// tokens, cents and streams of each tenant and of the provider's account.
//
//	go run ./cmd/sluice serve --rules examples/llmproxy/rules.yaml
//	go run ./examples/llmproxy
//	curl -i -H 'X-Tenant: acme' http://127.0.0.1:8080/chat -d '{"prompt": "hello there", "max_tokens": 4000}'
//	go run ./cmd/sluice usage chat tenant=acme provider=demo --namespace llm
//
// Without -provider it calls a stand-in, which it serves itself at /provider.
package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/tokenclient"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "address to serve HTTP on")
	servers := flag.String("server", "127.0.0.1:7410", "addresses of Sluice nodes, separated by commas")
	providerURL := flag.String("provider", "", "URL of the provider")
	flag.Parse()
	if err := serve(*listen, strings.Split(*servers, ","), *providerURL); err != nil {
		log.Fatal(err)
	}
}

func serve(listen string, servers []string, providerURL string) error {
	client, err := tokenclient.New(tokenclient.Config{Servers: servers, Namespace: "llm", Name: "llmproxy"})
	if err != nil {
		return err
	}
	defer client.Close()
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	self := "http://" + listener.Addr().String()
	mux := http.NewServeMux()
	mux.Handle("POST /chat", proxy{ctl: client.Controller(), provider: "demo", url: cmp.Or(providerURL, self+"/provider")})
	mux.HandleFunc("POST /provider", standIn)
	log.Printf(`try: curl -i -H 'X-Tenant: acme' %s/chat -d '{"prompt": "hello there", "max_tokens": 4000}'`, self)
	return (&http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}).Serve(listener)
}

// standIn says the prompt back, word by word, and charges 100 tokens for each.
func standIn(w http.ResponseWriter, r *http.Request) {
	var in chat
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&in); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	for word := range strings.FieldsSeq(in.Prompt) {
		time.Sleep(200 * time.Millisecond)
		if send(w, chunk{Text: word, Tokens: 100}) != nil {
			return
		}
	}
}
