# Gloo Edge. Your VirtualService delegates to the RouteTable that Serin writes. Set the namespace in
# it to the one that you apply this to.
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
apiVersion: gateway.solo.io/v1
kind: VirtualService
metadata:
  name: shop
spec:
  virtualHost:
    domains: [shop.example.com]
    routes:
      - matchers:
          - prefix: /
        delegateAction:
          ref: { name: shop, namespace: default }
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: shop
spec:
  provider: gloo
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
