package httpdoor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/httpfield"
	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/rules"
)

// maxHold is the longest that a check is held for a rule that queues. A proxy
// cannot be told to wait, so the door does it.
const maxHold = 10 * time.Second

// forwardAuth answers a proxy's check. The query is written by whoever
// configures the proxy and says what to charge; the headers are the end user's,
// and are read only where the query names them.
type forwardAuth struct {
	node door.Node
	// nginx takes any status but 2xx, 401 and 403 for an error, so it is
	// refused with 403, and its configuration makes a 429 of that.
	nginx bool
}

func (f forwardAuth) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	namespace, req, err := parseCheck(r)
	if err != nil {
		badRequest(w, err)
		return
	}
	if err := auth.Require(r.Context(), auth.RoleClient, namespace); err != nil {
		auth.HTTPError(w, err)
		return
	}
	d := door.Unlimited()
	if ctl, ok := f.node.Controller(namespace); ok {
		ctx, cancel := context.WithTimeout(r.Context(), maxHold)
		defer cancel()
		d = ctl.Acquire(ctx, req)
		door.Release(&d)
	}
	w.Header().Set("Cache-Control", "no-store")
	httpfield.AddRateLimit(w.Header(), &d)
	httpfield.SetRetryAfter(w.Header(), &d)
	switch code := httpfield.Status(&d); {
	case d.Allowed:
		w.WriteHeader(http.StatusOK)
	case f.nginx:
		// nginx reuses a connection only if the answer to a check has no body.
		w.WriteHeader(http.StatusForbidden)
	default:
		http.Error(w, http.StatusText(code), code)
	}
}

func parseCheck(r *http.Request) (namespace string, req flow.Request, err error) {
	// A web page can make a browser send a GET anywhere, but not with this
	// header, so requiring it keeps pages from spending tokens.
	forwardedFor := r.Header.Values("X-Forwarded-For")
	if len(forwardedFor) == 0 {
		return "", req, errors.New("the X-Forwarded-For header is required: this route is for proxies; others use POST /v1/acquire")
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return "", req, fmt.Errorf("the query: %w", err)
	}
	req.Labels = make(map[string]string, len(query))
	for parameter, values := range query {
		if len(values) > 1 {
			return "", req, fmt.Errorf("parameter %.64q is given %d times", parameter, len(values))
		}
		value := values[0]
		switch kind, name, _ := strings.Cut(parameter, "."); {
		case parameter == "namespace":
			namespace = value
		case parameter == "resource":
			req.Resource = value
		case parameter == "count":
			if req.Count, err = strconv.Atoi(value); err != nil {
				return "", req, fmt.Errorf("count %.64q is not a whole number", value)
			}
		case parameter == "address" && value != "":
			last := forwardedFor[len(forwardedFor)-1]
			last = strings.TrimSpace(last[strings.LastIndexByte(last, ',')+1:])
			addr, ok := label.ParseAddress(last)
			if !ok {
				return "", req, fmt.Errorf("X-Forwarded-For ends in %.64q, which is not an IP address", last)
			}
			req.Labels[value] = addr.String()
		case kind == "label" && name != "":
			if query.Has("header."+name) || query.Get("address") == name {
				return "", req, twoSources(name)
			}
			req.Labels[name] = value
		case kind == "header" && name != "":
			if query.Get("address") == name {
				return "", req, twoSources(name)
			}
			if sent := r.Header.Get(value); sent != "" {
				req.Labels[name] = sent
			}
		default:
			return "", req, fmt.Errorf("unknown parameter %.64q; use resource, namespace, count, address=LABEL, label.LABEL=VALUE or header.LABEL=HEADER", parameter)
		}
	}
	namespace = cmp.Or(namespace, rules.DefaultNamespace)
	return namespace, req, door.Check(namespace, req)
}

func twoSources(name string) error {
	return fmt.Errorf("label %.64q is set by two parameters", name)
}
