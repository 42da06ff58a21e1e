# Steps that differ. docs/steps.md explains them, and how a RolloutTemplate shares them between Canaries.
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
spec:
  provider: istio
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: shop }
  inPlace: true
  service:
    port: 80
    targetPort: http
  analysis:
    interval: 1m
    threshold: 2
    steps:
      - { name: staff, match: [{ headers: { x-staff: { exact: "yes" } } }], replicas: 1, duration: 10m }
      - { name: sign-off, weight: 10, approval: { deadline: 4h } }
      - { weight: 50, duration: 1h }
    metrics:
      - name: request-success-rate
        thresholdRange: { min: 99 }
