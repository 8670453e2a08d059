# The monitor beside a model that has one replica. A model with many runs one monitor, not one each:
# use standalone.yaml. Set both images and the config.
apiVersion: v1
kind: ConfigMap
metadata:
  name: spam-filter-monitor
data:
  monitor.yaml: |
    name: spam
    kafka:
      bootstrap_servers: kafka:9092
    predictions:
      topic: predictions
    labels:
      topic: labels
---
# Baselines must outlive the pod, so that a new version is compared with the old one.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: spam-filter-monitor
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spam-filter
spec:
  replicas: 1
  strategy:
    type: Recreate  # only one process can hold the state folder, so a rolling update would never finish
  selector:
    matchLabels:
      app.kubernetes.io/name: spam-filter
  template:
    metadata:
      labels:
        app.kubernetes.io/name: spam-filter
        classifier-monitor/scrape: "true"
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10470
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: model
          image: registry.example.com/spam-filter:v7
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
        - name: monitor
          image: registry.example.com/classifier-monitor:0.3.0
          args: [run, --config, /etc/monitor/monitor.yaml, --listen, ":10470"]   # IPv4 and IPv6
          ports:
            - {name: monitor, containerPort: 10470}
          # No startup or readiness probe: either would keep the model out of service while it failed.
          livenessProbe:
            httpGet: {path: /-/healthy, port: monitor}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 10
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: monitor-config, mountPath: /etc/monitor, readOnly: true}
            - {name: monitor-state, mountPath: /var/lib/monitor}
            - {name: monitor-tmp, mountPath: /tmp}
      volumes:
        - {name: monitor-config, configMap: {name: spam-filter-monitor}}
        - {name: monitor-state, persistentVolumeClaim: {claimName: spam-filter-monitor}}
        - {name: monitor-tmp, emptyDir: {}}
