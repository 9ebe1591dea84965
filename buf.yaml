version: v2
modules:
  - path: api
breaking:
  use: [PACKAGE]
  # Where the Go code of a message lives is no part of the protocol.
  except: [FILE_SAME_GO_PACKAGE]
  # These messages are never written as JSON, so their fields may be renamed.
  ignore_only:
    FIELD_SAME_NAME: [api/sluice/v1/tokens.proto, api/sluice/internal/checkpoint.proto]
    FIELD_SAME_JSON_NAME: [api/sluice/v1/tokens.proto, api/sluice/internal/checkpoint.proto]
