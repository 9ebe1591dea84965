# Three nodes. docs/operations.md shows how to make the secret "sluice-node" first.

# Nodes find each other here, and must do so before they are ready.
apiVersion: v1
kind: Service
metadata:
  name: sluice-peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: sluice
  ports:
    - {name: sluice, port: 7410, targetPort: sluice}
---
# Callers use this one. It lists only nodes that have a leader and current rules.
apiVersion: v1
kind: Service
metadata:
  name: sluice
spec:
  selector:
    app.kubernetes.io/name: sluice
  ports:
    - {name: sluice, port: 7410, targetPort: sluice}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluice
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sluice
spec:
  serviceName: sluice-peers
  replicas: 3
  # No node is ready until the others run, so they cannot start one after another.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sluice
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # its variables would start with SLUICE_, as the flags' do
      # After SIGTERM a node serves for 5 s while its endpoint is removed, and then hands over in at most 10 s.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: sluice
      containers:
        - name: sluice
          image: sluice:1 # built from the Dockerfile here; use your registry's name
          args:
            - serve
            - --id=$(POD_NAME)
            - --listen=:7410
            # The IP and not the name: peers then learn of a move without waiting for DNS.
            - --advertise=$(POD_IP):7410
            - --peers=sluice-0.sluice-peers:7410,sluice-1.sluice-peers:7410,sluice-2.sluice-peers:7410
            - --data=/data
            - --credentials=/secrets
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: sluice, containerPort: 7410}
          startupProbe:
            httpGet: {path: /healthz, port: sluice, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 60
          # Not /readyz: restarting a node does not bring a quorum back.
          livenessProbe:
            httpGet: {path: /healthz, port: sluice, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: sluice, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 3 # longer than an election
          resources:
            # No CPU limit: a throttled leader misses heartbeats.
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: sluice-node, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
