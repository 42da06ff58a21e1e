# Any mesh that reads a TrafficSplit. Choose smi:v1alpha1, smi:v1alpha2 or smi:v1alpha3 to suit it.
# The built-in metrics are those of Istio.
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
  provider: smi:v1alpha3
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: shop }
  service:
    port: 80
    targetPort: http
  analysis:
    interval: 1m
    threshold: 2
    stepWeight: 10
    maxWeight: 50
    metrics:
      - name: request-success-rate
        thresholdRange: { min: 99 }
