# The release of gateway-api.yaml, judged by a query of your own. Prometheus must scrape the app's pods;
# docs/metrics.md has a PodMonitor for that.
#
# Set the image, the Gateway, the host and the two URLs to your own, then `kubectl apply -n NAMESPACE`.
# To watch it without a cluster: serin simulate examples/metric-template.yaml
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
kind: MetricTemplate
metadata:
  name: error-rate
spec:
  provider:
    type: prometheus
    address: http://prometheus.monitoring:9090
  # The percentage of the canary's requests that got a 5xx. Without requests there is no data.
  query: |
    {{- $canary := printf "namespace=%q, pod=~\"%s-[^-]+-[^-]+\"" namespace target -}}
    100 * (sum(rate(http_request_duration_seconds_count{ {{ $canary }}, status=~"5.." }[{{ interval }}])) or vector(0))
      / sum(rate(http_request_duration_seconds_count{ {{ $canary }} }[{{ interval }}]))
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
      - name: error-rate
        templateRef:
          name: error-rate
        interval: 1m
        thresholdRange:
          max: 1
    webhooks:
      - name: approval
        type: confirm-promotion
        url: http://approvals.delivery/check
        # Limits the whole wait: without a 200 in two minutes, the release is rolled back.
        timeout: 2m
