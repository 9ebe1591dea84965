# Envoy on port 8080 asks Sluice (7410 to 7412) before it passes a request to an
# application (9000). One node is enough for a trial. From this directory:
#
#   sluice credentials secrets
#   sluice serve --credentials secrets --rules rules.yaml
#   (umask 077; sed "s/CLIENT_TOKEN/$(cat secrets/client.token)/" envoy.yaml > secrets/envoy.yaml)
#   envoy -c secrets/envoy.yaml

static_resources:
  listeners:
    - name: web
      address:
        socket_address: {address: 127.0.0.1, port_value: 8080}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: web
                # Rules read the address and the path, so neither may be the end user's to spell.
                use_remote_address: true
                normalize_path: true
                merge_slashes: true
                path_with_escaped_slashes_action: UNESCAPE_AND_REDIRECT
                route_config:
                  virtual_hosts:
                    - name: api
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route:
                            cluster: application
                            rate_limits:
                              - actions:
                                  # The path without its query. The header :path would keep it.
                                  - extension:
                                      name: envoy.rate_limit_descriptors.expr
                                      typed_config:
                                        "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                                        descriptor_key: resource
                                        text: request.url_path
                                  - remote_address: {}
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: edge  # the namespace
                      timeout: 0.05s
                      failure_mode_deny: false  # admit when no node answers
                      enable_x_ratelimit_headers: DRAFT_VERSION_03
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: {cluster_name: sluice, authority: localhost}
                          initial_metadata: [{key: authorization, value: Bearer CLIENT_TOKEN}]
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: sluice
      type: STATIC
      connect_timeout: 0.5s
      # Without this, Envoy sends a dead node its part of the calls, and admits them.
      health_checks:
        - grpc_health_check: {service_name: ratelimit, authority: localhost}
          interval: 0.5s
          no_traffic_interval: 0.5s
          timeout: 0.5s
          unhealthy_threshold: 1
          healthy_threshold: 1
      # While any node is healthy, use only those that are.
      common_lb_config:
        healthy_panic_threshold: {value: 1}
      transport_socket:
        name: envoy.transport_sockets.tls
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          sni: node.sluice.internal
          common_tls_context:
            alpn_protocols: [h2]
            validation_context:
              trusted_ca: {filename: secrets/ca.pem}
              match_typed_subject_alt_names:
                - {san_type: DNS, matcher: {exact: node.sluice.internal}}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: {}
      load_assignment:
        cluster_name: sluice
        endpoints:
          - lb_endpoints:  # one for each node; any of them answers
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 7410}}}
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 7411}}}
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 7412}}}
    - name: application
      type: STATIC
      connect_timeout: 1s
      load_assignment:
        cluster_name: application
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 9000}
