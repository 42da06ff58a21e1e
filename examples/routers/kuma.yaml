# Kuma, in a namespace with sidecar injection. The TrafficRoute is cluster-scoped, so no Canary in
# another namespace may have the same name.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
    spec:
      containers:
        - name: shop
          image: registry.example.com/shop:1.0.0
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: shop
  annotations: { kuma.io/mesh: default }
spec:
  provider: kuma
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: shop }
  service:
    port: 80
    targetPort: http
    apex:
      annotations: { 80.service.kuma.io/protocol: http }
    primary:
      annotations: { 80.service.kuma.io/protocol: http }
    canary:
      annotations: { 80.service.kuma.io/protocol: http }
  analysis:
    interval: 1m
    threshold: 2
    stepWeight: 10
    maxWeight: 50
    metrics:
      - name: request-success-rate
        thresholdRange: { min: 99 }
