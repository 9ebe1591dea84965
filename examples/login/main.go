// Login counts failed logins, and bans a user's name after five of them.
//
//	go run ./cmd/sluice serve --rules examples/login/rules.yaml
//	go run ./examples/login
//	curl -i http://127.0.0.1:8080/login -d user=alice -d password=wrong
//	curl -i http://127.0.0.1:8080/login -d user=alice -d password=sesame
//	go run ./cmd/sluice keys reset failures-user alice --namespace login
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/tokenclient"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "address to serve HTTP on")
	servers := flag.String("server", "127.0.0.1:7410", "addresses of Sluice nodes, separated by commas")
	flag.Parse()
	if err := serve(*listen, strings.Split(*servers, ",")); err != nil {
		log.Fatal(err)
	}
}

func serve(listen string, servers []string) error {
	client, err := tokenclient.New(tokenclient.Config{Servers: servers, Namespace: "login", Name: "login"})
	if err != nil {
		return err
	}
	defer client.Close()
	// A real service would compare a hash from its database.
	correct := func(user, password string) bool { return strings.EqualFold(user, "alice") && password == "sesame" }
	mux := http.NewServeMux()
	mux.Handle("POST /login", login{client.Controller(), correct})
	log.Printf("try: curl -i http://%s/login -d user=alice -d password=wrong", listen)
	return (&http.Server{Addr: listen, Handler: mux, ReadHeaderTimeout: 5 * time.Second}).ListenAndServe()
}

type login struct {
	ctl     *flow.Controller
	correct func(user, password string) bool
}

func (l login) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	user := r.PostFormValue("user")
	if user == "" {
		http.Error(w, "user is required", http.StatusBadRequest)
		return
	}
	ip, _, _ := net.SplitHostPort(r.RemoteAddr)

	// Every attempt is charged as a failure before the password is looked at. If
	// it were charged afterwards, any number of parallel guesses would be tried.
	d := l.ctl.Reserve(r.Context(), flow.Request{Resource: "login", Labels: map[string]string{"user": user, "ip": ip}})
	if !d.Allowed {
		w.Header().Set("Retry-After", fmt.Sprintf("%.0f", math.Ceil(d.RetryAfter.Seconds())))
		http.Error(w, "too many failed logins", http.StatusTooManyRequests)
		return
	}
	if !l.correct(user, r.PostFormValue("password")) {
		d.Done(nil)
		http.Error(w, "wrong user or password", http.StatusUnauthorized)
		return
	}

	// The attempt was no failure, and the user's earlier ones are forgiven. The
	// address keeps its own, or a guesser could clear them by logging in as themself.
	d.Cancel()
	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
	defer cancel()
	if err := l.ctl.Reset(ctx, "failures-user", user); err != nil {
		log.Printf("the failures of %q stay until they expire: %v", user, err)
	}
	fmt.Fprintln(w, "welcome")
}
