version: v2
modules:
  - path: api
breaking:
  use: [PACKAGE]
  # Where the Go code of a message lives is no part of the protocol.
  except: [FILE_SAME_GO_PACKAGE]
