package tokenserver

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestAClosingNodeServesWhileItReportsThatItIsNotReady(t *testing.T) {
	node := single(t, Config{Rules: perHour(1), Drain: time.Hour})
	var closing sync.WaitGroup
	closing.Go(func() { _ = node.Close() }) // the cleanup checks its error
	defer closing.Wait()
	defer node.stop(ErrClosed) // in place of the hour

	eventually(t, "/readyz fails", func() bool {
		code, _ := fetch(t, node, "GET /readyz", "")
		return code == http.StatusServiceUnavailable
	})
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	body := `{"resource": "checkout"}`
	response, err := (&http.Client{Transport: transport}).Post("http://"+node.Addr()+"/v1/acquire", "application/json", strings.NewReader(body))
	noError(t, err)
	noError(t, response.Body.Close())
	if response.StatusCode != http.StatusOK || !response.Close {
		t.Fatalf("got %s, and the connection closes: %v", response.Status, response.Close)
	}
	expect(t, node, "POST /v1/acquire", body, http.StatusTooManyRequests, `"cluster"`)
}
