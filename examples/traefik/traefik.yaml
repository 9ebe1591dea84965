# Traefik on port 8080 asks Sluice (7410 to 7412) before it passes a request to an
# application (9000). One node is enough for a trial. From this directory:
#
#   sluice credentials secrets
#   sluice serve --credentials secrets --rules rules.yaml
#   SLUICE_TOKEN=$(cat secrets/client.token) traefik --configFile traefik.yaml

global:
  checkNewVersion: false
  sendAnonymousUsage: false

entryPoints:
  web:
    address: 127.0.0.1:8080
    asDefault: true
  # forwardAuth knows one address and never retries, so a check passes these two on its
  # way to a node. Keep them on loopback. They pass it on as it is, and add no token.
  retries:
    address: 127.0.0.1:8081
    forwardedHeaders:
      trustedIPs: [127.0.0.1]
      notAppendXForwardedFor: true
  nodes:
    address: 127.0.0.1:8082
    forwardedHeaders:
      trustedIPs: [127.0.0.1]
      notAppendXForwardedFor: true

providers:
  file:
    filename: routes.yaml
