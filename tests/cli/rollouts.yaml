apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: shop
  namespace: prod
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
          env: [{ name: CACHE, value: "on" }]
  strategy:
    canary:
      stableService: shop
      canaryService: shop-next
      maxSurge: 1
      trafficRouting:
        nginx: { stableIngress: shop }
      analysis:
        startingStep: 3
        templates: [{ templateName: errors, clusterScope: true }]
        args:
          - { name: service, value: shop-next }
          - { name: hash, valueFrom: { podTemplateHashValue: Latest } }
      steps:
        - setCanaryScale: { replicas: 1 }
        - setHeaderRoute:
            name: staff
            match: [{ headerName: x-staff, headerValue: { prefix: "y" } }]
        - pause: { duration: 600 }
        - setHeaderRoute: { name: staff }
        - setCanaryScale: { matchTrafficWeight: true }
        - setWeight: 10
        - pause: { duration: 5m }
        - pause: {}
        - setWeight: 25
        - analysis: { templates: [{ templateName: smoke }] }
        - setWeight: 50
        - pause: { duration: 1h }
        - setWeight: 100
---
apiVersion: argoproj.io/v1alpha1
kind: ClusterAnalysisTemplate
metadata:
  name: errors
spec:
  args: [{ name: service }, { name: hash }, { name: most, value: "0.01" }]
  metrics:
    - name: errors
      interval: 2m
      successCondition: result[0] < {{ args.most }}
      provider:
        prometheus:
          address: http://prometheus.monitoring:9090
          query: sum(rate(errors{service="{{args.service}}", rollouts_pod_template_hash="{{args.hash}}"}[3m]))
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: smoke
spec:
  metrics:
    - name: smoke
      provider:
        job:
          spec:
            backoffLimit: 0
            activeDeadlineSeconds: 120
            template:
              spec:
                restartPolicy: Never
                containers: [{ name: smoke, image: registry.example.com/smoke:1, args: ["http://shop-next.prod/"] }]
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: { app: shop }
  ports: [{ name: http, port: 80, targetPort: 8080 }]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: shop
spec:
  scaleTargetRef: { apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: shop }
  maxReplicas: 9
