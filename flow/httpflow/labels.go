package httpflow

import (
	"net/http"
	"slices"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/admitted"
	"github.com/sluice/sluice/internal/httplabel"
)

// A labelReader holds the labels of one request at a time. It is reused, so that
// a request allocates nothing for them.
type labelReader struct {
	*config
	r      *http.Request
	values map[string]string
	lookup func(string) string // read, bound once
	misled bool                // a rule has read a path that the handler may take for another
}

func newLabelReader(c *config) *labelReader {
	reader := &labelReader{config: c, values: make(map[string]string, len(c.labels))}
	reader.lookup = reader.read
	return reader
}

// request returns what to ask the controller, less the resource. It is valid
// until the reader is released.
func (c *config) request(r *http.Request) (flow.Request, *labelReader) {
	reader := c.readers.Get().(*labelReader)
	reader.r = r
	for _, source := range c.labels {
		if value := source.value(r); value != "" {
			reader.values[source.name] = value
		}
	}
	req := flow.Request{Labels: reader.values, Lookup: reader.lookup}
	if c.costs != nil {
		req.Costs = admitted.Estimates(c.costs(r))
	}
	if c.limits != nil {
		req.Limits = c.limits(r)
	}
	return req, reader
}

// read respects an option that chose to leave its label out.
func (lr *labelReader) read(name string) string {
	if slices.ContainsFunc(lr.labels, func(source labelSource) bool { return source.name == name }) {
		return ""
	}
	lr.misled = lr.misled || (name == "path" && httplabel.HidesDots(lr.r.URL))
	return httplabel.Value(lr.r, name, lr.trusted)
}

func (lr *labelReader) release() {
	lr.r, lr.misled = nil, false
	clear(lr.values)
	lr.readers.Put(lr)
}
