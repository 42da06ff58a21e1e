# A DaemonSet without a router. During a rollout each node runs a pod of both revisions, so the pods
# must not take a host port.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cache
spec:
  selector:
    matchLabels: { app: cache }
  updateStrategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { app: cache }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8080" }
    spec:
      containers:
        - name: cache
          image: registry.example.com/cache:1.0.0
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: cache
spec:
  provider: kubernetes
  targetRef: { apiVersion: apps/v1, kind: DaemonSet, name: cache }
  service: { port: 80, targetPort: http }
  analysis:
    threshold: 2
    iterations: 5
    metrics:
      - name: request-success-rate
        thresholdRange: { min: 99 }
    webhooks:
      - name: load
        url: http://tests.delivery/load
        metadata: { service: cache-canary }
