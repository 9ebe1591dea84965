# The codecs of the token stream. A message that is named by pool keeps the
# memory of its lists when it is decoded into again.
version: v2
inputs:
  - directory: api
    paths: [api/sluice/v1/tokens.proto, api/sluice/v1/report.proto]
plugins:
  - local: protoc-gen-go-vtproto
    out: .
    opt:
      - module=github.com/sluice/sluice
      - features=size+marshal+unmarshal_unsafe+pool
      - pool=github.com/sluice/sluice/internal/wire.ClientMessage
      - pool=github.com/sluice/sluice/internal/wire.ServerMessage
      - pool=github.com/sluice/sluice/internal/wire.Answer
      - pool=github.com/sluice/sluice/internal/wire.Lease
