http:
  routers:
    api:
      rule: PathPrefix(`/`)
      service: application
      middlewares: [add-token, sluice, remove-token]
    retries:
      entryPoints: [retries]
      rule: Path(`/v1/forward-auth`)
      service: attempt
      middlewares: [next-node]
    nodes:
      entryPoints: [nodes]
      rule: Path(`/v1/forward-auth`)
      service: nodes

  middlewares:
    sluice:
      forwardAuth:
        # Traefik gives up on a check after 30 s, so no wait may be that long.
        address: http://127.0.0.1:8081/v1/forward-auth?resource=api&wait=body&max_wait=27s
        # Rules read the X-Forwarded headers as labels, so none may come from the end user.
        trustForwardHeader: false
        maxResponseBodySize: 4096
    add-token:
      headers:
        customRequestHeaders:
          Sluice-Token: '{{ env "SLUICE_TOKEN" }}'
    remove-token:
      headers:
        customRequestHeaders:
          Sluice-Token: ""
    # Any node answers. A check that one fails goes to the next.
    next-node:
      retry:
        attempts: 3
        status: ["502", "504"]

  services:
    application:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:9000
    attempt:
      loadBalancer:
        serversTransport: attempt
        servers:
          - url: http://127.0.0.1:8082
    nodes:
      loadBalancer:
        serversTransport: nodes
        servers:
          - url: https://127.0.0.1:7410
          - url: https://127.0.0.1:7411
          - url: https://127.0.0.1:7412
        healthCheck: {path: /healthz, interval: 1s, timeout: 1s}

  serversTransports:
    # Traefik waits 10 s for a frozen node's TLS handshake, and has no option for that.
    # So the timeout is on the step before, where it covers the handshake.
    attempt:
      forwardingTimeouts: {responseHeaderTimeout: 1s}
    nodes:
      rootCAs: [secrets/ca.pem]
      serverName: node.sluice.internal
      disableHTTP2: true
      forwardingTimeouts: {dialTimeout: 500ms}
