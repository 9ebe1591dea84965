package adminserver

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/internal/keycsv"
)

// pageTimeout is how long the reader of an export may take over one page.
const pageTimeout = 2 * time.Minute

func (h routes) listKeys(r *request) (any, error) {
	q := admin.KeyQuery{
		Namespace: r.text("namespace"), Rule: r.text("rule"), Filter: r.text("filter"), Cursor: r.text("cursor"),
		Blocked: parameter(r, "blocked", "true", strconv.ParseBool),
		ByUse:   parameter(r, "sort", "used", oneOf("used")) != "",
		Limit:   parameter(r, "limit", "100", strconv.Atoi),
	}
	format := parameter(r, "format", "csv", oneOf("json", "csv"))
	if err := r.check(); err != nil {
		return nil, err
	}
	if format != "csv" {
		return h.client.Keys(r.Context(), q)
	}
	if q.ByUse || q.Limit != 0 || q.Cursor != "" {
		return nil, badInput{errors.New("format=csv exports every key, so it takes no sort, limit or cursor")}
	}
	return stream(func(w http.ResponseWriter) { h.exportKeys(w, r, q) }), nil
}

func oneOf(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if !slices.Contains(choices, text) {
			return "", errors.ErrUnsupported
		}
		return text, nil
	}
}

// stream is an answer that writes itself, its errors included.
type stream func(http.ResponseWriter)

func (h routes) exportKeys(w http.ResponseWriter, r *request, q admin.KeyQuery) {
	begun := false
	for page, err := range h.client.KeyPages(r.Context(), q) {
		if err != nil && begun {
			panic(http.ErrAbortHandler) // the only way left to say that the file is incomplete
		}
		if err != nil {
			writeError(w, err)
			return
		}
		// Where the deadline cannot be moved, the server's own holds.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(pageTimeout))
		if !begun {
			begun = true
			w.Header().Set("Content-Disposition", `attachment; filename="keys.csv"`)
			writeHeader(w, http.StatusOK, "text/csv; charset=utf-8")
			_, _ = io.WriteString(w, keycsv.Header) // if this fails, so does the next write
		}
		if keycsv.Write(w, page.Keys) != nil {
			return // the reader has gone
		}
	}
}

func (h routes) keyUsage(r *request) (any, error) {
	namespace, rule, key := r.text("namespace"), r.text("rule"), r.text("key")
	if err := r.check(); err != nil {
		return nil, err
	}
	return h.client.Key(r.Context(), namespace, rule, key)
}

// keyChange reads what all changes of a key have in common, and checks all parameters.
func (r *request) keyChange() (rule, key string, change admin.KeyChange, err error) {
	change = admin.KeyChange{Namespace: r.text("namespace"), Author: r.text("author"), Reason: r.text("reason"), RequestID: r.text("request_id")}
	rule, key = r.text("rule"), r.text("key")
	if r.ContentLength != 0 {
		r.err = errors.Join(r.err, errors.New("this route takes no body; give rule, key and the rest in the query"))
	}
	return rule, key, change, r.check()
}

func (h routes) resetKey(r *request) (any, error) {
	rule, key, change, err := r.keyChange()
	if err != nil {
		return nil, err
	}
	return h.client.Reset(r.Context(), rule, key, change)
}

func (h routes) grantKey(r *request) (any, error) {
	amount := parameter(r, "amount", "1000", func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) })
	rule, key, change, err := r.keyChange()
	if err != nil {
		return nil, err
	}
	return h.client.Grant(r.Context(), rule, key, amount, change)
}

func (h routes) blockKey(r *request) (any, error) {
	d := r.duration("for")
	rule, key, change, err := r.keyChange()
	if err != nil {
		return nil, err
	}
	return h.client.Block(r.Context(), rule, key, d, change)
}

func (h routes) unblockKey(r *request) (any, error) {
	rule, key, change, err := r.keyChange()
	if err != nil {
		return nil, err
	}
	return h.client.Unblock(r.Context(), rule, key, change)
}
