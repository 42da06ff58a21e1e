# An autoscaled Deployment in an Istio mesh. Each new revision passes a smoke test, then gains 10% of
# the traffic a minute, up to 50%, while Istio's own metrics stay within bounds.
#
# Set the image, the gateway, the host and the URLs to your own, then `kubectl apply -n NAMESPACE`.
# To watch it without a cluster: serin simulate examples/istio.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  selector:
    matchLabels:
      app: orders
  template:
    metadata:
      labels:
        app: orders
    spec:
      containers:
        - name: orders
          image: registry.example.com/orders:1.0.0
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
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: orders
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: orders
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 80
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: orders
spec:
  provider: istio
  metricsServer: http://prometheus.istio-system:9090
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: orders
  autoscalerRef:
    apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    name: orders
  service:
    port: 80
    targetPort: http
    hosts:
      - orders.example.com
    gateways:
      - istio-system/public
      - mesh
    timeout: 15s
  analysis:
    interval: 1m
    threshold: 3
    stepWeight: 10
    maxWeight: 50
    metrics:
      - name: request-success-rate
        thresholdRange:
          min: 99
      - name: request-duration
        thresholdRange:
          max: 500
    webhooks:
      - name: smoke-test
        type: pre-rollout
        url: http://tests.delivery/smoke
        timeout: 30s
        metadata:
          service: orders-canary
      - name: incident
        type: rollback
        url: http://incidents.delivery/open
