# A StatefulSet, released in place. The canary is its highest ordinals: first one pod of four, then two.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
spec:
  replicas: 4
  serviceName: store
  selector:
    matchLabels: { app: store }
  template:
    metadata:
      labels: { app: store }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8080" }
    spec:
      containers:
        - name: store
          image: registry.example.com/store:1.0.0
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: store
spec:
  provider: replicas
  targetRef: { apiVersion: apps/v1, kind: StatefulSet, name: store }
  analysis:
    threshold: 2
    stepWeights: [25, 50]
    metrics:
      - name: request-success-rate
        thresholdRange: { min: 99 }
