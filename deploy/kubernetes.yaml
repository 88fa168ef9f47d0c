# One shardine server with its data on a volume. docs/kubernetes.md explains it.

apiVersion: v1
kind: ConfigMap
metadata:
  name: shardine
data:
  shardine.conf: |
    appendonly yes
    maxmemory 3gb
    maxmemory-clients 10%
    metrics-port 9121
    metrics-bind *
    log-format json
---
apiVersion: v1
kind: Service
metadata:
  name: shardine
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: shardine
  ports:
    - name: redis
      port: 6379
    - name: metrics
      port: 9121
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shardine
spec:
  serviceName: shardine
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: shardine
  template:
    metadata:
      labels:
        app.kubernetes.io/name: shardine
    spec:
      # Time for the save at shutdown.
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: shardine
          image: shardine:0.2.0
          args: [/etc/shardine/shardine.conf, --include, /etc/shardine-secret/password.conf]
          ports:
            - name: redis
              containerPort: 6379
            - name: metrics
              containerPort: 9121
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/shardine}
            - {name: secret, mountPath: /etc/shardine-secret}
      volumes:
        - name: config
          configMap: {name: shardine}
        - name: secret
          secret: {secretName: shardine}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 16Gi}
