# A worker that KEDA scales. The primary gets a copy of the ScaledObject, with its own query.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mailer
spec:
  selector:
    matchLabels: { app: mailer }
  template:
    metadata:
      labels: { app: mailer }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8080" }
    spec:
      containers:
        - name: mailer
          image: registry.example.com/mailer:1.0.0
          ports:
            - { name: http, containerPort: 8080 }
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: mailer
spec:
  scaleTargetRef: { name: mailer }
  minReplicaCount: 1
  maxReplicaCount: 3
  triggers:
    - name: backlog
      type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        threshold: "200"
        query: sum(outbox_size{service="mailer-canary"})
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: mailer
spec:
  provider: istio
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: mailer }
  autoscalerRef:
    apiVersion: keda.sh/v1alpha1
    kind: ScaledObject
    name: mailer
    primaryScalerReplicas: { minReplicas: 2, maxReplicas: 10 }
    primaryScalerQueries:
      backlog: sum(outbox_size{service="mailer-primary"})
  service: { port: 80, targetPort: http }
  analysis:
    threshold: 2
    stepWeights: [10, 50]
    metrics:
      - name: request-success-rate
        thresholdRange: { min: 99 }
