// Plans is an API whose customers each have a rate, a daily and a monthly
// allowance, by their plan or by their contract.
//
//	go run ./cmd/sluice serve --rules examples/plans/rules.yaml
//	go run ./examples/plans
//	curl -i -H 'X-Customer: c40000' 'http://127.0.0.1:8080/records?n=600'
//	curl -H 'X-Customer: c40000' http://127.0.0.1:8080/usage
//	curl -X POST -H 'X-Customer: c40000' http://127.0.0.1:8080/upgrade
//	go run ./examples/plans -export > usage.csv
//
// The customers are c0 to c49999, and the first 30,000 have contracts.
package main

import (
	"context"
	"flag"
	"log"
	"net/http"
	"os"
	"strings"
	"time"
	_ "time/tzdata" // for hosts that have no zone files

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/tokenclient"
)

const namespace = "plans"

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "address to serve HTTP on")
	servers := flag.String("server", "127.0.0.1:7410", "addresses of Sluice nodes, separated by commas")
	exporting := flag.Bool("export", false, "write this month's usage as CSV, and exit")
	flag.Parse()
	var err error
	if *exporting {
		err = runExport(strings.Split(*servers, ","))
	} else {
		err = serve(*listen, strings.Split(*servers, ","))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(listen string, servers []string) error {
	client, err := tokenclient.New(tokenclient.Config{Servers: servers, Namespace: namespace, Name: "plans"})
	if err != nil {
		return err
	}
	defer client.Close()
	log.Printf("try: curl -i -H 'X-Customer: c40000' 'http://%s/records?n=600'", listen)
	server := &http.Server{Addr: listen, Handler: newAPI(client.Controller(), newCustomers()), ReadHeaderTimeout: 5 * time.Second}
	return server.ListenAndServe()
}

func runExport(servers []string) error {
	client, err := admin.Dial(admin.Config{Servers: servers})
	if err != nil {
		return err
	}
	defer client.Close()
	return export(context.Background(), client, os.Stdout, os.Stderr)
}
