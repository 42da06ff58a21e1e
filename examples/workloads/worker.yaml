# A worker that takes no requests. With four replicas, 25% is one pod of the canary and three of the primary.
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
          readinessProbe:
            httpGet: { path: /readyz, port: http }
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: mailer
spec:
  provider: replicas
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: mailer }
  analysis:
    threshold: 2
    stepWeights: [25, 50]
    metrics:
      - name: failed-jobs
        query: sum(rate(jobs_failed_total{app="mailer"}[1m])) or vector(0)
        thresholdRange: { max: 0.1 }
