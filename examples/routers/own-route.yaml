# A route of your own, which Serin splits only during a rollout.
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
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: public
spec:
  parentRefs: [{ name: public, namespace: gateways }]
  hostnames: [shop.example.com]
  rules:
    - backendRefs: [{ name: shop, port: 80 }]
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: shop
spec:
  provider: gatewayapi:v1
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: shop }
  routeRefs: [{ kind: HTTPRoute, name: public }]
  service: { port: 80, targetPort: http }
  analysis:
    threshold: 2
    stepWeights: [10, 25, 50]
    metrics:
      - name: request-success-rate
        thresholdRange: { min: 99 }
