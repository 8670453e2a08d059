# A gate for Argo Rollouts 1.8 or later. docs/evaluate.md explains it.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: classifier-monitor-compare
spec:
  args:
    # Such as http://classifier-monitor.NAMESPACE.svc:10470. Argo's controller asks from its own namespace,
    # where the Service's name alone does not resolve.
    - name: url
    # Each is MODEL or MODEL:VERSION, with characters such as + and & percent-encoded.
    - name: baseline
    - name: candidate
    - name: metric
      value: f1
    - name: margin
      value: "0.01"
    # Further parameters, such as "&each=country&from=2026-03-02T09:00:00Z".
    - name: more
      value: ""
  metrics:
    - name: candidate-is-not-worse
      initialDelay: 5m # the monitor knows the candidate only once it has made a prediction
      interval: 1m
      count: 40320 # four weeks; a verdict waits for the slowest labels, so allow for those
      successCondition: result == "pass"
      failureCondition: result == "worse"
      consecutiveSuccessLimit: 1 # the first `pass` promotes
      failureLimit: 0 # the first `worse` aborts
      inconclusiveLimit: 40319 # nothing but `inconclusive` in that time pauses the rollout
      consecutiveErrorLimit: 180 # 30 minutes, as an error is retried every 10 s; a restart may take 10
      provider:
        web:
          url: "{{args.url}}/api/v1/compare?baseline={{args.baseline}}&candidate={{args.candidate}}&metric={{args.metric}}&margin={{args.margin}}{{args.more}}"
          jsonPath: "{$.verdict}"
          timeoutSeconds: 30
