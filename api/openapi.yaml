openapi: 3.0.3
info:
  title: Sluice
  version: "1"
  description: >
    The HTTP API of a Sluice node. Any node answers. A node on loopback with no
    tokens configured asks for no credentials. Otherwise decisions need the client
    role, reads the viewer role, and changes the admin role.
servers:
  - url: http://127.0.0.1:7410
security:
  - bearer: []
  - tokenHeader: []
  - {}
tags:
  - {name: decisions}
  - {name: keys}
  - {name: rules}
  - {name: cluster}
  - {name: monitoring}

paths:
  /v1/acquire:
    post:
      tags: [decisions]
      operationId: acquire
      summary: Ask for tokens
      description: Charges every rule that matches, or none. An admitted caller must wait `wait_ms` before it goes ahead.
      parameters:
        - $ref: "#/components/parameters/bodyNamespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/AcquireRequest"}
      responses:
        "200":
          description: Admitted.
          headers:
            RateLimit: {$ref: "#/components/headers/RateLimit"}
            RateLimit-Policy: {$ref: "#/components/headers/RateLimit-Policy"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Decision"}
        "429":
          description: Refused. The body is an error if the node can hold no more tickets with slots.
          headers:
            Retry-After: {$ref: "#/components/headers/Retry-After"}
            RateLimit: {$ref: "#/components/headers/RateLimit"}
            RateLimit-Policy: {$ref: "#/components/headers/RateLimit-Policy"}
          content:
            application/json:
              schema:
                oneOf: [{$ref: "#/components/schemas/Decision"}, {$ref: "#/components/schemas/Error"}]
        default: {$ref: "#/components/responses/Error"}

  /v1/done:
    post:
      tags: [decisions]
      operationId: done
      summary: Free a ticket's slots and settle its costs
      description: Any node takes it. Only the first call for a ticket counts, so it is safe to repeat.
      parameters:
        - $ref: "#/components/parameters/bodyNamespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/DoneRequest"}
      responses:
        "200":
          description: The ticket has ended.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Done"}
        default: {$ref: "#/components/responses/Error"}

  /v1/renew:
    post:
      tags: [decisions]
      operationId: renew
      summary: Hold a ticket's slots for longer
      description: Answers 410 if the ticket has ended or lapsed.
      parameters:
        - $ref: "#/components/parameters/bodyNamespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RenewRequest"}
      responses:
        "200":
          description: The slots are held.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Renewed"}
        default: {$ref: "#/components/responses/Error"}

  /v1/charge:
    post:
      tags: [decisions]
      operationId: charge
      summary: Record a cost with no decision
      description: The cost is always recorded, and may leave a budget in debt.
      parameters:
        - $ref: "#/components/parameters/bodyNamespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/AcquireRequest"}
      responses:
        "200":
          description: Recorded.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Charged"}
        default: {$ref: "#/components/responses/Error"}

  /v1/usage:
    post:
      tags: [decisions]
      operationId: usage
      summary: Show the budgets that a request would draw on
      description: Spends nothing.
      parameters:
        - $ref: "#/components/parameters/bodyNamespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/AcquireRequest"}
      responses:
        "200":
          description: One budget for each rule that matches.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Usage"}
        default: {$ref: "#/components/responses/Error"}

  /v1/forward-auth:
    get:
      tags: [decisions]
      operationId: forwardAuth
      summary: The check for Traefik and Caddy
      description: Holds the answer for up to 10 s where a rule queues.
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/resource"
        - $ref: "#/components/parameters/count"
        - $ref: "#/components/parameters/address"
        - $ref: "#/components/parameters/labels"
        - $ref: "#/components/parameters/forwardedFor"
      responses:
        "200": {$ref: "#/components/responses/CheckAdmitted"}
        "429": {$ref: "#/components/responses/CheckRefused"}
        "403": {description: "Refused by an access rule, or the proxy lacks the client role in the namespace."}
        default: {$ref: "#/components/responses/Error"}

  /v1/auth-request:
    get:
      tags: [decisions]
      operationId: authRequest
      summary: The check for nginx
      description: As /v1/forward-auth, but every refusal is 403. One that waiting can change has Retry-After.
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/resource"
        - $ref: "#/components/parameters/count"
        - $ref: "#/components/parameters/address"
        - $ref: "#/components/parameters/labels"
        - $ref: "#/components/parameters/forwardedFor"
      responses:
        "200": {$ref: "#/components/responses/CheckAdmitted"}
        "403": {$ref: "#/components/responses/CheckRefused"}
        default: {$ref: "#/components/responses/Error"}

  /v1/wait/{ms}:
    get:
      tags: [decisions]
      operationId: wait
      summary: Answer after a wait
      description: A proxy's check is redirected here where a rule queues.
      parameters:
        - {name: ms, in: path, required: true, schema: {type: integer, minimum: 0, maximum: 600000}}
      responses:
        "200": {description: The wait is over.}
        default: {$ref: "#/components/responses/Error"}

  /v1/keys:
    get:
      tags: [keys]
      operationId: listKeys
      summary: List the keys of a cluster rule
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/rule"
        - {name: filter, in: query, description: Lists only keys that contain it., schema: {type: string, maxLength: 256}}
        - {name: blocked, in: query, description: Lists only keys that are banned or blocked., schema: {type: boolean}}
        - {name: sort, in: query, description: Puts the most used first., schema: {type: string, enum: [used]}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
        - {name: cursor, in: query, description: The `next` of the page before., schema: {type: string}}
        - {name: format, in: query, description: "`csv` has all keys, and takes no sort, limit or cursor.", schema: {type: string, enum: [json, csv], default: json}}
      responses:
        "200":
          description: One page, or all keys as CSV.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/KeyPage"}
            text/csv:
              schema: {type: string}
        default: {$ref: "#/components/responses/Error"}

  /v1/keys/usage:
    get:
      tags: [keys]
      operationId: getKey
      summary: Show one key
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/key"
        - {name: rule, in: query, description: "By default every rule under which the key has spent, or has a credit, a block or an override.", schema: {type: string}}
      responses:
        "200":
          description: The key's budgets.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/KeyUsage"}
        default: {$ref: "#/components/responses/Error"}

  /v1/keys/reset:
    post:
      tags: [keys]
      operationId: resetKey
      summary: Forget what a key has spent, and end its ban
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/rule"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/author"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/requestId"
      responses:
        "200": {$ref: "#/components/responses/KeyChanged"}
        default: {$ref: "#/components/responses/Error"}

  /v1/keys/grant:
    post:
      tags: [keys]
      operationId: grantKey
      summary: Give a key more tokens
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/rule"
        - $ref: "#/components/parameters/key"
        - {name: amount, in: query, required: true, schema: {type: integer, format: int64, minimum: 1, maximum: 17592186044416}}
        - $ref: "#/components/parameters/author"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/requestId"
      responses:
        "200": {$ref: "#/components/responses/KeyChanged"}
        default: {$ref: "#/components/responses/Error"}

  /v1/keys/block:
    post:
      tags: [keys]
      operationId: blockKey
      summary: Refuse a key for a time
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/rule"
        - $ref: "#/components/parameters/key"
        - {name: for, in: query, required: true, description: At most 3660 days., schema: {type: string, example: 15m}}
        - $ref: "#/components/parameters/author"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/requestId"
      responses:
        "200": {$ref: "#/components/responses/KeyChanged"}
        default: {$ref: "#/components/responses/Error"}

  /v1/keys/unblock:
    post:
      tags: [keys]
      operationId: unblockKey
      summary: End a key's block or ban
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/rule"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/author"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/requestId"
      responses:
        "200": {$ref: "#/components/responses/KeyChanged"}
        default: {$ref: "#/components/responses/Error"}

  /v1/rules:
    get:
      tags: [rules]
      operationId: getRules
      summary: Read a namespace's rules
      parameters:
        - $ref: "#/components/parameters/namespace"
        - {name: revision, in: query, description: The current one by default., schema: {$ref: "#/components/schemas/Number"}}
        - {name: format, in: query, schema: {type: string, enum: [json, yaml], default: json}}
      responses:
        "200":
          description: The rules. A namespace that never had any is at revision 0.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Rules"}
            application/yaml:
              schema: {type: string}
        default: {$ref: "#/components/responses/Error"}
    put:
      tags: [rules]
      operationId: pushRules
      summary: Replace a namespace's rules
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/author"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/ifRevision"
        - $ref: "#/components/parameters/dryRun"
        - $ref: "#/components/parameters/allowEmpty"
        - $ref: "#/components/parameters/revertAfter"
        - $ref: "#/components/parameters/requestId"
      requestBody: {$ref: "#/components/requestBodies/RuleFile"}
      responses:
        "200": {$ref: "#/components/responses/Result"}
        default: {$ref: "#/components/responses/Error"}

  /v1/rules/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}}
    put:
      tags: [rules]
      operationId: setRule
      summary: Add or replace one rule
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/author"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/ifRevision"
        - $ref: "#/components/parameters/dryRun"
        - $ref: "#/components/parameters/allowEmpty"
        - $ref: "#/components/parameters/revertAfter"
        - $ref: "#/components/parameters/requestId"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Rule"}
          application/yaml:
            schema: {type: string}
      responses:
        "200": {$ref: "#/components/responses/Result"}
        default: {$ref: "#/components/responses/Error"}
    patch:
      tags: [rules]
      operationId: patchRule
      summary: Change one rule's limit, or turn it on or off
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/author"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/ifRevision"
        - $ref: "#/components/parameters/dryRun"
        - $ref: "#/components/parameters/allowEmpty"
        - $ref: "#/components/parameters/revertAfter"
        - $ref: "#/components/parameters/requestId"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                limit: {$ref: "#/components/schemas/Limit"}
                disabled: {type: boolean}
      responses:
        "200": {$ref: "#/components/responses/Result"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      tags: [rules]
      operationId: deleteRule
      summary: Remove one rule
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/author"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/ifRevision"
        - $ref: "#/components/parameters/dryRun"
        - $ref: "#/components/parameters/allowEmpty"
        - $ref: "#/components/parameters/revertAfter"
        - $ref: "#/components/parameters/requestId"
      responses:
        "200": {$ref: "#/components/responses/Result"}
        default: {$ref: "#/components/responses/Error"}

  /v1/rollback:
    post:
      tags: [rules]
      operationId: rollback
      summary: Bring back an earlier revision
      parameters:
        - {name: revision, in: query, description: By default the last change is undone., schema: {$ref: "#/components/schemas/Number"}}
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/author"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/ifRevision"
        - $ref: "#/components/parameters/dryRun"
        - $ref: "#/components/parameters/allowEmpty"
        - $ref: "#/components/parameters/revertAfter"
        - $ref: "#/components/parameters/requestId"
      responses:
        "200": {$ref: "#/components/responses/Result"}
        default: {$ref: "#/components/responses/Error"}

  /v1/revert:
    post:
      tags: [rules]
      operationId: revert
      summary: Undo one revision
      description: Entries that were changed again since stay as they are. For a timed change, it does now what is due later.
      parameters:
        - {name: revision, in: query, required: true, schema: {$ref: "#/components/schemas/Number"}}
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/author"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/ifRevision"
        - $ref: "#/components/parameters/dryRun"
        - $ref: "#/components/parameters/allowEmpty"
        - $ref: "#/components/parameters/revertAfter"
        - $ref: "#/components/parameters/requestId"
      responses:
        "200": {$ref: "#/components/responses/Result"}
        default: {$ref: "#/components/responses/Error"}

  /v1/keep:
    post:
      tags: [rules]
      operationId: keep
      summary: Make a timed change last
      description: With `revert_after`, it lasts for that long from now.
      parameters:
        - {name: revision, in: query, required: true, schema: {$ref: "#/components/schemas/Number"}}
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/author"
        - $ref: "#/components/parameters/reason"
        - $ref: "#/components/parameters/ifRevision"
        - $ref: "#/components/parameters/dryRun"
        - $ref: "#/components/parameters/allowEmpty"
        - $ref: "#/components/parameters/revertAfter"
        - $ref: "#/components/parameters/requestId"
      responses:
        "200": {$ref: "#/components/responses/Result"}
        default: {$ref: "#/components/responses/Error"}

  /v1/history:
    get:
      tags: [rules]
      operationId: history
      summary: List the revisions that are kept, and the pending reverts
      parameters:
        - $ref: "#/components/parameters/namespace"
      responses:
        "200":
          description: Newest first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/History"}
        default: {$ref: "#/components/responses/Error"}

  /v1/diff:
    get:
      tags: [rules]
      operationId: diff
      summary: Compare two revisions
      parameters:
        - $ref: "#/components/parameters/namespace"
        - {name: from, in: query, description: By default the one before `to`., schema: {$ref: "#/components/schemas/Number"}}
        - {name: to, in: query, description: By default the current one., schema: {$ref: "#/components/schemas/Number"}}
      responses:
        "200":
          description: What changed.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Diff"}
        default: {$ref: "#/components/responses/Error"}

  /v1/override:
    put:
      tags: [rules]
      operationId: setOverride
      summary: Give this node other rules for a time
      parameters:
        - $ref: "#/components/parameters/namespace"
        - {name: ttl, in: query, required: true, schema: {type: string, example: 10m}}
      requestBody: {$ref: "#/components/requestBodies/RuleFile"}
      responses:
        "200":
          description: The override is in force.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Override"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      tags: [rules]
      operationId: endOverride
      summary: End this node's override
      parameters:
        - $ref: "#/components/parameters/namespace"
      responses:
        "200":
          description: The node has no override.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Override"}
        default: {$ref: "#/components/responses/Error"}

  /v1/status:
    get:
      tags: [cluster]
      operationId: status
      summary: This node, and the cluster as it sees it
      responses:
        "200":
          description: The status.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Status"}
        default: {$ref: "#/components/responses/Error"}

  /v1/cluster/members:
    get:
      tags: [cluster]
      operationId: members
      summary: List the nodes
      responses:
        "200":
          description: The nodes.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Members"}
        default: {$ref: "#/components/responses/Error"}

  /v1/cluster/members/{member}:
    delete:
      tags: [cluster]
      operationId: removeMember
      summary: Remove a node
      parameters:
        - {name: member, in: path, required: true, schema: {type: string}}
      responses:
        "200":
          description: Removed.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Empty"}
        default: {$ref: "#/components/responses/Error"}

  /v1/cluster/transfer:
    post:
      tags: [cluster]
      operationId: transferLeadership
      summary: Hand leadership to another node
      parameters:
        - {name: to, in: query, description: By default the leader chooses., schema: {type: string}}
      responses:
        "200":
          description: Handed over.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Transfer"}
        default: {$ref: "#/components/responses/Error"}

  /v1/cluster/backup:
    get:
      tags: [cluster]
      operationId: backup
      summary: Download the cluster's state
      responses:
        "200":
          description: The backup.
          content:
            application/octet-stream:
              schema: {type: string, format: binary}
        default: {$ref: "#/components/responses/Error"}

  /v1/cluster/restore:
    post:
      tags: [cluster]
      operationId: restore
      summary: Replace the cluster's state with a backup
      requestBody:
        required: true
        content:
          application/octet-stream:
            schema: {type: string, format: binary}
      responses:
        "200":
          description: Restored.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Empty"}
        default: {$ref: "#/components/responses/Error"}

  /v1/fleet:
    get:
      tags: [monitoring]
      operationId: fleet
      summary: Rates, clients and alerts of a namespace
      parameters:
        - $ref: "#/components/parameters/namespace"
        - {name: filter, in: query, description: "Part of a rule's name, resource or pattern.", schema: {type: string}}
        - {name: sort, in: query, schema: {type: string, enum: [refused, offered, name], default: refused}}
        - {name: offset, in: query, schema: {type: integer, minimum: 0}}
        - {name: limit, in: query, description: How many rules to return; 0 means all., schema: {type: integer, minimum: 0}}
        - {name: trends, in: query, description: Adds each rule's last minute. Needs a limit of 1 to 200., schema: {type: boolean}}
      responses:
        "200":
          description: The message FleetOverview.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Protobuf"}
        default: {$ref: "#/components/responses/Error"}

  /v1/fleet/rule:
    get:
      tags: [monitoring]
      operationId: fleetRule
      summary: One rule with its history
      parameters:
        - $ref: "#/components/parameters/namespace"
        - {name: rule, in: query, required: true, schema: {type: string}}
      responses:
        "200":
          description: The message FleetDetail.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Protobuf"}
        default: {$ref: "#/components/responses/Error"}

  /metrics:
    get:
      tags: [monitoring]
      operationId: metrics
      summary: Prometheus metrics
      responses:
        "200":
          description: The metrics.
          content:
            text/plain:
              schema: {type: string}
        default: {$ref: "#/components/responses/Error"}

  /healthz:
    get:
      tags: [monitoring]
      operationId: health
      summary: Whether the process runs
      security: []
      responses:
        "200": {description: It runs.}

  /readyz:
    get:
      tags: [monitoring]
      operationId: ready
      summary: Whether the node has a leader and current rules
      security: []
      responses:
        "200": {description: Ready.}
        "503": {description: Not ready.}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    tokenHeader:
      type: apiKey
      in: header
      name: Sluice-Token
      description: For proxies, whose checks bring the end user's Authorization header along.

  headers:
    Retry-After:
      description: Whole seconds, at least 1. Absent when waiting cannot help.
      schema: {type: integer}
    RateLimit:
      description: What remains of the rule that decided, if that is known.
      schema: {type: string, example: '"checkout";r=99;t=1'}
    RateLimit-Policy:
      description: The limit of the rule that decided.
      schema: {type: string, example: '"checkout";q=100;w=60'}

  parameters:
    namespace: {name: namespace, in: query, schema: {type: string, default: default}}
    bodyNamespace: {name: namespace, in: query, description: In place of the body's. The two must not disagree., schema: {type: string}}
    rule: {name: rule, in: query, required: true, schema: {type: string}}
    key: {name: key, in: query, description: A rule without `per` takes none., schema: {type: string, maxLength: 16384}}
    resource: {name: resource, in: query, required: true, schema: {type: string, maxLength: 1024}}
    count: {name: count, in: query, schema: {type: integer, format: int64, minimum: 0, default: 1}}
    address:
      name: address
      in: query
      description: The label that gets the last address in X-Forwarded-For.
      schema: {type: string}
    labels:
      name: labels
      in: query
      description: "`label.NAME=VALUE` sets a label, and `header.NAME=HEADER` sets it from a request header."
      style: form
      explode: true
      schema: {type: object, additionalProperties: {type: string}, example: {label.plan: free, header.user: X-User}}
    forwardedFor: {name: X-Forwarded-For, in: header, required: true, schema: {type: string}}
    author: {name: author, in: query, description: "Goes into the history, or for a key into the log.", schema: {type: string}}
    reason: {name: reason, in: query, description: "Goes into the history, or for a key into the log.", schema: {type: string}}
    ifRevision:
      name: if_revision
      in: query
      description: Answer 409 and change nothing unless this is the current revision.
      schema: {$ref: "#/components/schemas/Number"}
    dryRun: {name: dry_run, in: query, description: "Check and compare, but change nothing.", schema: {type: boolean}}
    allowEmpty: {name: allow_empty, in: query, description: Accept a change that leaves no rule., schema: {type: boolean}}
    revertAfter:
      name: revert_after
      in: query
      description: Undo the change after this time, except for entries that someone changes for good meanwhile.
      schema: {type: string, example: 30m}
    requestId:
      name: request_id
      in: query
      description: A change that is sent again with the same id is made once.
      schema: {type: string, maxLength: 128}

  requestBodies:
    RuleFile:
      required: true
      description: A rule file as YAML, JSON or Sentinel's JSON. The Content-Type is ignored.
      content:
        application/yaml:
          schema: {type: string}
        application/json:
          schema: {$ref: "#/components/schemas/RuleSet"}

  responses:
    CheckAdmitted:
      description: Admitted. There is no body.
      headers:
        RateLimit: {$ref: "#/components/headers/RateLimit"}
        RateLimit-Policy: {$ref: "#/components/headers/RateLimit-Policy"}
    CheckRefused:
      description: Refused.
      headers:
        Retry-After: {$ref: "#/components/headers/Retry-After"}
        RateLimit: {$ref: "#/components/headers/RateLimit"}
        RateLimit-Policy: {$ref: "#/components/headers/RateLimit-Policy"}
    Result:
      description: The change is committed, or with dry_run would be accepted.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Result"}
    KeyChanged:
      description: The change is committed, and in force on connected clients.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Budget"}
    Error:
      description: >
        400 bad input, 401 no valid credentials, 403 the role or namespace is not the caller's,
        404 no such namespace, rule, revision or member, 409 another revision is current, 410 the
        ticket has lapsed or is too old, 413 the body is too large,
        429 a limit of the node is reached, 503 no leader.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}

  schemas:
    AcquireRequest:
      type: object
      description: Has either `resource` or `requests`.
      additionalProperties: false
      properties:
        resource: {type: string, minLength: 1, maxLength: 1024, example: checkout}
        labels:
          type: object
          maxProperties: 32
          additionalProperties: {type: string, maxLength: 16384}
          example: {user: alice}
        count: {type: integer, format: int64, minimum: 0, maximum: 17592186044416, default: 1, description: 0 means 1.}
        namespace: {type: string, maxLength: 256, default: default, description: "One that never had rules is a 404, except `default`."}
        priority: {type: boolean, default: false, description: Lets a default-mode rule borrow from its next bucket.}
        costs: {$ref: "#/components/schemas/Costs"}
        limits:
          type: object
          description: Counts that replace the rules' own for this request, by the rule's name.
          maxProperties: 32
          additionalProperties: {$ref: "#/components/schemas/Count"}
        ttl: {type: string, default: 5m, description: "How long the ticket holds its slots, at most 1h. With 0s a free slot is needed, and none is taken."}
        peek: {type: boolean, default: false, description: "Tell what would be decided, and spend nothing."}
        requests:
          type: array
          description: All are charged or none. They take no `ttl`, `peek`, `id` or `requests` of their own.
          minItems: 1
          maxItems: 64
          items: {$ref: "#/components/schemas/AcquireRequest"}
        id: {type: string, maxLength: 128, description: "Only for a charge. Under cluster rules, those with one id count once within two hours."}
    Count: {type: integer, format: int64, minimum: 0, maximum: 17592186044416, nullable: true, description: Null counts as not given.}
    Costs:
      type: object
      description: Tokens by unit.
      maxProperties: 32
      additionalProperties: {$ref: "#/components/schemas/Count"}
      example: {tokens: 1200, cents: 3}
    Decision:
      type: object
      required: [allowed, wait_ms, remaining, retry_after_ms, rule, source]
      properties:
        allowed: {type: boolean}
        wait_ms: {type: integer, format: int64, description: How long an admitted caller must wait.}
        remaining: {type: integer, format: int64, description: "Tokens left in the rule's budget, or -1 if not known."}
        retry_after_ms: {type: integer, format: int64, description: "How long until a refused request could fit, or 0 if not known."}
        rule: {type: string, description: "The rule that refused, or the one with the fewest tokens left. Empty if none matched."}
        source: {type: string, enum: [local, cluster, fallback]}
        reason: {type: string, description: "Only on a refusal: limit, blocked, too-large, together, breaker, system, access or unavailable. More may be added."}
        ticket: {type: string, description: "On an admission that has costs, takes a slot or gives a ttl above zero."}
        decisions: {type: array, description: The answer to each of `requests`., items: {$ref: "#/components/schemas/Decision"}}
    DoneRequest:
      type: object
      required: [ticket]
      additionalProperties: false
      properties:
        ticket: {type: string}
        namespace: {type: string, description: "If given, it must be the ticket's."}
        costs: {$ref: "#/components/schemas/Costs"}
        count: {$ref: "#/components/schemas/Count"}
        failed: {type: boolean, description: Tells breakers that the call failed.}
        cancel: {type: boolean, description: "The call was never made, and all its tokens go back."}
    Committed: {type: boolean, description: "False if no leader has confirmed it. The node then keeps it for the next leader."}
    Done:
      type: object
      required: [committed, was_open]
      properties:
        committed: {$ref: "#/components/schemas/Committed"}
        was_open: {type: boolean, description: The ticket had neither ended nor lapsed.}
    RenewRequest:
      type: object
      required: [ticket]
      additionalProperties: false
      properties:
        ticket: {type: string}
        namespace: {type: string, description: "If given, it must be the ticket's."}
        ttl: {type: string, example: 30s, description: "From now, at most 1h. By default the ttl that the ticket last had."}
    Renewed:
      type: object
      required: [ticket, ttl_ms]
      properties:
        ticket: {type: string}
        ttl_ms: {type: integer, format: int64}
    Charged:
      type: object
      required: [committed]
      properties:
        committed: {$ref: "#/components/schemas/Committed"}
    Budget:
      type: object
      required: [rule, key, limit, used, remaining]
      properties:
        rule: {type: string}
        key: {type: string, description: Empty for a rule without `per`.}
        limit: {type: number, description: The count that applies to this key.}
        window: {type: string, example: month, description: A concurrency rule has none.}
        used: {type: integer, format: int64, description: "Less any grant. Above the limit, the budget is in debt."}
        remaining: {type: integer, format: int64}
        resets_at: {type: string, format: date-time, description: When the budget is whole again if nothing more is spent.}
        blocked_until: {type: string, format: date-time, description: Only while the key is banned or blocked.}
    Usage:
      type: object
      required: [rules, source]
      properties:
        rules: {type: array, items: {$ref: "#/components/schemas/Budget"}}
        source: {type: string, enum: [local, cluster, fallback]}
    KeyUsage:
      type: object
      required: [rules, stale]
      properties:
        rules: {type: array, items: {$ref: "#/components/schemas/Budget"}}
        stale: {$ref: "#/components/schemas/Stale"}
    KeyPage:
      type: object
      required: [keys, next, total]
      properties:
        keys: {type: array, items: {$ref: "#/components/schemas/Budget"}}
        next: {type: string, description: "The cursor of the next page, or empty on the last."}
        total: {type: integer, format: int64, description: "How many keys the rule stores, whatever the query selects."}
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string}
        problems:
          type: array
          description: The mistakes in a rule file.
          items:
            type: object
            properties:
              line: {type: integer}
              column: {type: integer}
              field: {type: string, example: "rules[0].limit"}
              message: {type: string}
    Number: {type: integer, format: int64, minimum: 0, description: The number of a revision.}
    Stale: {type: boolean, description: "No leader confirmed the answer, so it may be out of date."}
    Limit:
      description: A rate such as "100/m", or a number of concurrent calls.
      oneOf: [{type: string}, {type: integer}]
    Rule:
      type: object
      description: The fields are those of docs/rules.md.
      additionalProperties: true
      example: {resource: checkout, limit: 100/s}
    RuleSet:
      type: object
      description: A rule file, as in docs/rules.md.
      additionalProperties: true
      properties:
        namespace: {type: string}
        rules: {type: array, items: {$ref: "#/components/schemas/Rule"}}
    Revision:
      type: object
      properties:
        revision: {$ref: "#/components/schemas/Number"}
        time: {type: string, format: date-time}
        author: {type: string}
        reason: {type: string}
        action: {type: string, example: push}
        rule_count: {type: integer}
        revert_at: {type: string, format: date-time}
    Rules:
      allOf:
        - $ref: "#/components/schemas/Revision"
        - type: object
          description: "`set` is as it was pushed, `resolved` has every default filled in, and `yaml` is a file that can be pushed."
          properties:
            namespace: {type: string}
            set: {$ref: "#/components/schemas/RuleSet"}
            resolved: {$ref: "#/components/schemas/RuleSet"}
            yaml: {type: string}
            stale: {$ref: "#/components/schemas/Stale"}
    Difference:
      type: object
      properties:
        kind: {type: string, enum: [rule, breaker, system, access]}
        name: {type: string}
        change: {type: string, enum: [added, removed, changed]}
        afresh: {type: boolean, description: The rule forgets what was spent.}
        loss: {type: string, description: "What part of its spending the rule forgets, if it does not start afresh."}
        fields:
          type: array
          items:
            type: object
            properties:
              field: {type: string}
              old: {type: string}
              new: {type: string}
    Result:
      type: object
      properties:
        namespace: {type: string}
        revision: {$ref: "#/components/schemas/Number"}
        unchanged: {type: boolean, description: "The rules were already so, and no revision was made."}
        dry_run: {type: boolean}
        differences: {type: array, items: {$ref: "#/components/schemas/Difference"}}
        lagging: {type: array, items: {type: string}, description: "Clients that had not confirmed the revision in time, or are too old for it."}
        revert_at: {type: string, format: date-time}
        revert_cancelled: {type: boolean, description: The change made entries last that were due to be reverted.}
        cancelled: {type: array, items: {type: string}, description: The first 20 of those entries.}
        warnings: {type: array, items: {type: string}, description: "Only for a whole set: what is valid, but probably not meant."}
        repeated: {type: boolean, description: An earlier request with this `request_id` made the change.}
    Pending:
      type: array
      description: The timed changes that are still to be undone, the next one first.
      items:
        type: object
        properties:
          revision: {$ref: "#/components/schemas/Number"}
          author: {type: string}
          reason: {type: string}
          revert_at: {type: string, format: date-time}
          names: {type: array, items: {type: string}, description: The first 20 entries that it will undo.}
          name_count: {type: integer}
    History:
      type: object
      properties:
        namespace: {type: string}
        revisions: {type: array, items: {$ref: "#/components/schemas/Revision"}}
        pending: {$ref: "#/components/schemas/Pending"}
        stale: {$ref: "#/components/schemas/Stale"}
    Diff:
      type: object
      properties:
        namespace: {type: string}
        from: {$ref: "#/components/schemas/Number"}
        to: {$ref: "#/components/schemas/Number"}
        differences: {type: array, items: {$ref: "#/components/schemas/Difference"}}
        stale: {$ref: "#/components/schemas/Stale"}
    Member:
      type: object
      properties:
        id: {type: string}
        address: {type: string}
        voter: {type: boolean}
        leader: {type: boolean}
        healthy: {type: boolean}
    Members:
      type: object
      properties:
        members: {type: array, items: {$ref: "#/components/schemas/Member"}}
        stale: {$ref: "#/components/schemas/Stale"}
    Client:
      type: object
      properties:
        id: {type: string}
        name: {type: string}
        node: {type: string, description: The address of the node it lives in; empty for a plain client.}
        door: {type: boolean, description: It serves only that node's doors.}
        connected: {type: boolean}
        fallback: {type: boolean}
        too_old_for: {type: array, items: {type: string}, description: What the current rules use that the client's version refuses or misreads.}
        revision: {$ref: "#/components/schemas/Number"}
    Namespace:
      allOf:
        - $ref: "#/components/schemas/Revision"
        - type: object
          properties:
            name: {type: string}
            override_until: {type: string, format: date-time}
            pending: {$ref: "#/components/schemas/Pending"}
            clients: {type: array, items: {$ref: "#/components/schemas/Client"}}
    Status:
      type: object
      properties:
        id: {type: string}
        address: {type: string}
        role: {type: string, enum: [leader, follower, candidate, nonvoter, joining]}
        leader: {type: string, description: "The leader's address, or empty."}
        ready: {type: boolean}
        stale: {$ref: "#/components/schemas/Stale"}
        members: {type: array, items: {$ref: "#/components/schemas/Member"}}
        namespaces: {type: array, items: {$ref: "#/components/schemas/Namespace"}}
        caller:
          type: object
          properties:
            name: {type: string, description: That of the token or certificate.}
            role: {type: string, enum: [viewer, admin, member]}
            namespaces: {type: array, items: {type: string}, description: "Those to which the role is limited, if it is."}
    Override:
      type: object
      properties:
        node: {type: string}
    Transfer:
      type: object
      properties:
        leader: {type: string}
    Empty: {type: object}
    Protobuf:
      type: object
      description: A message of api/sluice/v1/fleet.proto in protobuf's JSON, with the field names of that file.
      additionalProperties: true
