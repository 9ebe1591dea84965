package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/auth"
)

// Mount serves the two calls as GET /v1/fleet and GET /v1/fleet/rule. A
// request's fields are query parameters, and the answer is protobuf's JSON.
func (s *Service) Mount(mux *http.ServeMux) {
	mux.Handle("GET /v1/fleet", route(func(ctx context.Context, q url.Values) (proto.Message, error) {
		req, err := overviewRequest(q)
		if err != nil {
			return nil, status.Error(codes.InvalidArgument, err.Error())
		}
		return s.Overview(ctx, req)
	}))
	mux.Handle("GET /v1/fleet/rule", route(func(ctx context.Context, q url.Values) (proto.Message, error) {
		return s.Detail(ctx, &api.FleetDetailRequest{Namespace: q.Get("namespace"), Rule: q.Get("rule")})
	}))
}

type route func(context.Context, url.Values) (proto.Message, error)

func (call route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	q := r.URL.Query()
	for name := range q {
		if !utf8.ValidString(q.Get(name)) {
			respond(w, nil, status.Errorf(codes.InvalidArgument, "%q is not UTF-8", clip(name)))
			return
		}
	}
	answer, err := call(r.Context(), q)
	respond(w, answer, err)
}

func overviewRequest(q url.Values) (*api.FleetOverviewRequest, error) {
	offset, offsetErr := number(q, "offset")
	limit, limitErr := number(q, "limit")
	trends, trendsErr := strconv.ParseBool(cmp.Or(q.Get("trends"), "false"))
	if trendsErr != nil {
		trendsErr = fmt.Errorf("trends must be true or false, not %q", clip(q.Get("trends")))
	}
	return &api.FleetOverviewRequest{
		Namespace: q.Get("namespace"), Filter: q.Get("filter"), Sort: q.Get("sort"),
		Offset: offset, Limit: limit, Trends: trends,
	}, errors.Join(offsetErr, limitErr, trendsErr)
}

func number(q url.Values, name string) (uint32, error) {
	if !q.Has(name) {
		return 0, nil
	}
	n, err := strconv.ParseUint(q.Get(name), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%s must be a whole number from 0, not %q", name, clip(q.Get(name)))
	}
	return uint32(n), nil
}

func respond(w http.ResponseWriter, answer proto.Message, err error) {
	code := http.StatusOK
	switch status.Code(err) {
	case codes.OK:
	case codes.InvalidArgument:
		code = http.StatusBadRequest
	case codes.NotFound:
		code = http.StatusNotFound
	default:
		auth.HTTPError(w, err)
		return
	}
	var body []byte
	if err == nil {
		body, err = protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(answer)
	} else {
		body, err = json.Marshal(map[string]string{"error": status.Convert(err).Message()})
	}
	if err != nil {
		auth.HTTPError(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	_, _ = w.Write(body) // fails only if the caller has gone
}
