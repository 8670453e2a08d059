# Many tasks in one process, run twice. Each team edits its own ConfigMap, and both replicas then reload.
apiVersion: v1
kind: ConfigMap
metadata:
  name: classifier-fleet
data:
  monitor.yaml: |
    kafka:
      bootstrap_servers: kafka:9092
    predictions:
      topic: predictions
    labels:
      topic: labels
    tasks: ["*.yaml"]  # every other file in the volume
  start.sh: |
    # Kubernetes updates the volume by moving the link `..data`. This sends the monitor SIGHUP when it does.
    link="$(dirname "$0")/..data"
    seen=$(readlink "$link")
    while sleep 2 && kill -0 $$ 2>/dev/null; do
      now=$(readlink "$link")
      [ "$now" = "$seen" ] || kill -HUP $$
      seen=$now
    done &
    exec monitor "$@"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: classifier-fleet-trust
data:
  spam.yaml: |
    predictions: {where: {task: spam}}
    labels: {where: {task: spam}}
    alert_labels: {team: trust}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: classifier-fleet-risk
data:
  fraud.yaml: |
    predictions: {where: {task: fraud}}
    labels: {where: {task: fraud}}
    alert_labels: {team: risk}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: classifier-fleet
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: classifier-monitor
      app.kubernetes.io/instance: fleet
---
apiVersion: v1
kind: Service
metadata:
  name: classifier-fleet
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: classifier-monitor
    app.kubernetes.io/instance: fleet
  ports:
    - {name: http, port: 10470, targetPort: monitor}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: classifier-fleet
spec:
  replicas: 2  # each runs every task on its own volume, so that alerts go on while one is down
  podManagementPolicy: Parallel
  serviceName: classifier-fleet
  selector:
    matchLabels:
      app.kubernetes.io/name: classifier-monitor
      app.kubernetes.io/instance: fleet
  template:
    metadata:
      labels:
        app.kubernetes.io/name: classifier-monitor
        app.kubernetes.io/instance: fleet
        classifier-monitor/scrape: "true"
    spec:
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/instance: fleet}
      securityContext:
        runAsNonRoot: true
        fsGroup: 10470
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: monitor
          image: registry.example.com/classifier-monitor:0.3.0
          command: [sh, /etc/monitor/start.sh]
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
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: monitor-config, mountPath: /etc/monitor, readOnly: true}
            - {name: monitor-state, mountPath: /var/lib/monitor}
            - {name: monitor-tmp, mountPath: /tmp}
      volumes:
        - name: monitor-config
          projected:
            sources:
              - configMap: {name: classifier-fleet}
              - configMap: {name: classifier-fleet-trust, optional: true}
              - configMap: {name: classifier-fleet-risk, optional: true}
        - {name: monitor-tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: monitor-state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
