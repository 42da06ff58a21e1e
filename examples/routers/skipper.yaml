# Skipper. Serin leaves your Ingress alone, and outranks it with a weighted copy, shop-canary.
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
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
spec:
  ingressClassName: skipper
  rules:
    - host: shop.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: shop, port: { number: 80 } }
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: shop
spec:
  provider: skipper
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: shop }
  ingressRef: { apiVersion: networking.k8s.io/v1, kind: Ingress, name: shop }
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
