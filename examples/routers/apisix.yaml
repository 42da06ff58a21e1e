# APISIX. Serin leaves your ApisixRoute alone, and outranks its rule with a weighted copy.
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
apiVersion: apisix.apache.org/v2
kind: ApisixRoute
metadata:
  name: shop
spec:
  ingressClassName: apisix
  http:
    - name: pages
      match:
        hosts: [shop.example.com]
        paths: [/*]
      backends:
        - { serviceName: shop, servicePort: 80 }
      plugins:
        # The built-in metrics find the route by its name.
        - { name: prometheus, enable: true, config: { prefer_name: true } }
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: shop
spec:
  provider: apisix
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: shop }
  routeRef: { apiVersion: apisix.apache.org/v2, kind: ApisixRoute, name: shop }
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
