package httpdoor

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/httplabel"
	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/rules"
)

// A check is what a proxy asks. Its query is written by whoever configures the
// proxy, and says what to charge. Its headers are the end user's, but for the
// X-Forwarded ones, in which the proxy describes the end user's request.
type check struct {
	namespace string
	request   flow.Request
	wait      waitStyle
	maxWait   time.Duration
	original  *forwarded
}

func parseCheck(r *http.Request) (check, error) {
	// A web page can make a browser send a GET anywhere, but not with this
	// header, so requiring it keeps pages from spending tokens.
	if r.Header["X-Forwarded-For"] == nil {
		return check{}, errors.New("the X-Forwarded-For header is required: this route is for proxies; others use POST /v1/acquire")
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return check{}, fmt.Errorf("the query: %w", err)
	}
	c := check{wait: waitHold, maxWait: longestWait, original: &forwarded{check: r}}
	c.request.Labels, c.request.Lookup = make(map[string]string, len(query)), c.original.label
	for parameter, values := range query {
		if len(values) > 1 {
			return check{}, fmt.Errorf("parameter %.64q is given %d times", parameter, len(values))
		}
		if err := c.set(parameter, values[0]); err != nil {
			return check{}, err
		}
	}
	c.namespace = cmp.Or(c.namespace, rules.DefaultNamespace)
	return c, door.Check(c.namespace, c.request)
}

func (c *check) set(parameter, value string) (err error) {
	switch kind, name, _ := strings.Cut(parameter, "."); {
	case parameter == "namespace":
		c.namespace = value
	case parameter == "resource":
		c.request.Resource = value
	case parameter == "count":
		if c.request.Count, err = strconv.Atoi(value); err != nil {
			return fmt.Errorf("count %.64q is not a whole number", value)
		}
	case parameter == "wait":
		if c.wait = waitStyle(value); c.wait != waitHold && c.wait != waitRedirect && c.wait != waitBody {
			return fmt.Errorf("wait is %.64q; use %s, %s or %s", value, waitHold, waitRedirect, waitBody)
		}
	case parameter == "max_wait":
		if c.maxWait, err = time.ParseDuration(value); err != nil || c.maxWait < time.Second || c.maxWait > longestWait {
			return fmt.Errorf("max_wait is %.64q; it must be a duration from 1s to %.0fm", value, longestWait.Minutes())
		}
	case parameter == "address" && value != "":
		address := c.original.label(label.IP)
		if address == "" {
			return fmt.Errorf("X-Forwarded-For ends in %.64q, which is not an IP address", c.original.peer())
		}
		return c.setLabel(value, address)
	case kind == "label" && name != "":
		return c.setLabel(name, value)
	case kind == "header" && name == label.IP && !strings.EqualFold(value, auth.TokenHeader):
		return c.setLabel(name, c.original.lastEntry(http.CanonicalHeaderKey(value)))
	case kind == "header" && name != "":
		return c.setLabel(name, c.original.header(value))
	default:
		return fmt.Errorf("unknown parameter %.64q; use resource, namespace, count, wait, max_wait, address=LABEL, label.LABEL=VALUE or header.LABEL=HEADER", parameter)
	}
	return nil
}

func (c *check) setLabel(name, value string) error {
	if _, taken := c.request.Labels[name]; taken {
		return fmt.Errorf("label %.64q is set by two parameters", name)
	}
	c.request.Labels[name] = value
	return nil
}

// forwarded reads the end user's request from a proxy's check.
type forwarded struct {
	check  *http.Request
	misled bool // a rule has read a path that the application may take for another
}

// label returns what the middleware would find in the end user's request.
func (f *forwarded) label(name string) string {
	switch kind, key, _ := strings.Cut(name, "."); {
	case name == label.IP:
		if address, ok := label.ParseAddress(f.peer()); ok {
			return address.String()
		}
	case name == "method":
		return f.last("X-Forwarded-Method")
	case name == "host":
		return httplabel.Host(f.header("Host"))
	case name == "path", kind == "query":
		if target := f.last("X-Forwarded-Uri"); target != "" {
			u := parseTarget(target)
			f.misled = f.misled || (name == "path" && httplabel.HidesDots(u))
			return httplabel.Value(&http.Request{URL: u}, name, nil)
		}
	case kind == "header":
		return f.header(key)
	case kind == "cookie":
		return httplabel.Value(f.check, name, nil)
	}
	return ""
}

func (f *forwarded) header(name string) string {
	switch {
	case strings.EqualFold(name, "Host"):
		return cmp.Or(f.last("X-Forwarded-Host"), f.check.Host)
	case strings.EqualFold(name, auth.TokenHeader):
		return "" // the proxy's secret must not become a key, which viewers can read
	}
	return f.check.Header.Get(name)
}

// peer returns the last entry of X-Forwarded-For, the only one that the proxy wrote.
func (f *forwarded) peer() string { return f.lastEntry("X-Forwarded-For") }

// lastEntry returns the end of a list of addresses. Those before it may be the end user's own.
func (f *forwarded) lastEntry(name string) string {
	line := f.last(name)
	return strings.TrimSpace(line[strings.LastIndexByte(line, ',')+1:])
}

// last returns the last line of a header, which is the proxy's if it appends.
func (f *forwarded) last(name string) string {
	if lines := f.check.Header[name]; len(lines) > 0 {
		return lines[len(lines)-1]
	}
	return ""
}

// parseTarget never fails, since a target that cannot be read would slip past the
// rules that name its path. A bad escape leaves the path as it was sent.
func parseTarget(target string) *url.URL {
	target, _, _ = strings.Cut(target, "#")
	if u, err := url.ParseRequestURI(target); err == nil {
		return u
	}
	path, query, _ := strings.Cut(target, "?")
	return &url.URL{Path: path, RawQuery: query}
}
