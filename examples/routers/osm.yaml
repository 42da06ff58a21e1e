# Open Service Mesh, in a namespace that the mesh monitors.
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
  provider: osm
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
