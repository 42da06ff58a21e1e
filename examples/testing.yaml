# A canary that is tested by a Job and then judged under the tester's load. It needs the chart's
# jobHooks.enabled and tester.enabled; see docs/testing.md.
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
apiVersion: batch/v1
kind: CronJob
metadata:
  name: smoke
spec:
  # It never runs by itself, but Kubernetes asks for a schedule.
  suspend: true
  schedule: "@yearly"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: smoke
              image: registry.example.com/shop-tests:1.0.0
              command: [sh, -c, 'wget -qO- "http://$SERIN_ADDRESS/cart"']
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
    targetPort: 8080
    hosts: [shop.example.com]
    gatewayRefs:
      - name: gateway
        namespace: default
  analysis:
    interval: 30s
    threshold: 2
    stepWeights: [10, 25, 50]
    webhooks:
      - name: smoke
        type: pre-rollout
        jobRef:
          name: smoke
        timeout: 2m
      - name: load
        url: http://serin-tester.serin-system
        metadata:
          type: load
          path: /cart
          rate: "20"
          expectStatus: "200"
