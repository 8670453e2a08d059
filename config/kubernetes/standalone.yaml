# One monitor for a task, however many replicas serve its models. Set the image and the config.
apiVersion: v1
kind: ConfigMap
metadata:
  name: classifier-monitor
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
apiVersion: v1
kind: Service
metadata:
  name: classifier-monitor
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: classifier-monitor
    app.kubernetes.io/instance: spam
  ports:
    - {name: http, port: 10470, targetPort: monitor}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: classifier-monitor
spec:
  replicas: 1  # a second would read every event again, not share the work
  serviceName: classifier-monitor
  selector:
    matchLabels:
      app.kubernetes.io/name: classifier-monitor
      app.kubernetes.io/instance: spam
  template:
    metadata:
      labels:
        app.kubernetes.io/name: classifier-monitor
        app.kubernetes.io/instance: spam
        classifier-monitor/scrape: "true"
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10470
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: monitor
          image: registry.example.com/classifier-monitor:0.3.0
          args: [run, --config, /etc/monitor/monitor.yaml, --listen, ":10470"]   # IPv4 and IPv6
          ports:
            - {name: monitor, containerPort: 10470}
          startupProbe:
            httpGet: {path: /-/ready, port: monitor}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120  # a large state folder is verified before it is used
          readinessProbe:
            httpGet: {path: /-/ready, port: monitor}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /-/healthy, port: monitor}
            periodSeconds: 30
            timeoutSeconds: 10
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
        - {name: monitor-config, configMap: {name: classifier-monitor}}
        - {name: monitor-tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: monitor-state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
