# Weights with a match. A new revision gets a growing share of the requests from one region, and no
# others.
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
  service:
    port: 80
    targetPort: http
  analysis:
    interval: 1m
    threshold: 2
    stepWeight: 10
    maxWeight: 50
    match:
      - headers:
          x-region: { prefix: eu- }
    metrics:
      - name: request-success-rate
        thresholdRange: { min: 99 }
