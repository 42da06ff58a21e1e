# A Deployment released through a Gateway. Each new revision takes 10%, 25% and 50% of the traffic,
# is judged by Prometheus at every step, and has two minutes to be approved for promotion.
#
# Set the image, the Gateway, the host and the two URLs to your own, then `kubectl apply -n NAMESPACE`.
# To watch it without a cluster: serin simulate examples/gateway-api.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  # No replicas: Serin scales this Deployment to zero between releases.
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      containers:
        - name: shop
          image: registry.example.com/shop:1.0.0
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: shop
spec:
  provider: gatewayapi:v1
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: shop
  metricsServer: http://prometheus.monitoring:9090
  service:
    port: 80
    targetPort: http
    hosts:
      - shop.example.com
    gatewayRefs:
      - name: public
        namespace: edge
  analysis:
    interval: 1m
    threshold: 2
    stepWeights: [10, 25, 50]
    metrics:
      # From the app's own histogram if it has one, and otherwise from the gateway's counters.
      - name: request-success-rate
        # Two scrapes must fit into this window.
        interval: 2m
        thresholdRange:
          min: 99
    # No step passes on fewer requests, and a canary that is worse than the primary is rolled back.
    minRequests: 100
    guard: {}
    webhooks:
      - name: approval
        type: confirm-promotion
        url: http://approvals.delivery/check
        # Limits the whole wait: without a 200 in two minutes, the release is rolled back.
        timeout: 2m
