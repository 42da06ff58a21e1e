# Blue/green. A new revision passes five checks without users, is approved, and takes all traffic at
# once.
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
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8080" }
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
  provider: gatewayapi:v1
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: shop }
  service:
    port: 80
    targetPort: http
    hosts: [shop.example.com]
    gatewayRefs:
      - { name: public, namespace: edge }
  analysis:
    interval: 1m
    threshold: 2
    iterations: 5
    metrics:
      - name: request-success-rate
        thresholdRange: { min: 99 }
    webhooks:
      # The canary has no other requests to be judged by.
      - name: load
        type: rollout
        url: http://tests.delivery/load
        metadata: { service: shop-canary }
      - name: approval
        type: confirm-promotion
        url: http://approvals.delivery/check
        deadline: 30m
