# A gRPC service behind a generated GRPCRoute. The Services also have its HTTP port.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cart
spec:
  selector:
    matchLabels: { app: cart }
  template:
    metadata:
      labels: { app: cart }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8080" }
    spec:
      containers:
        - name: cart
          image: registry.example.com/cart:1.0.0
          ports:
            - { name: http, containerPort: 8080 }
            - { name: grpc, containerPort: 9000 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: cart
spec:
  provider: gatewayapi:v1
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: cart }
  service:
    routeKind: GRPCRoute
    hosts: [cart.example.com]
    gatewayRefs: [{ name: public, namespace: gateways }]
    ports:
      - { name: grpc, port: 9000, appProtocol: kubernetes.io/h2c }
      - { name: http, port: 80, targetPort: http }
  analysis:
    threshold: 2
    stepWeights: [10, 25, 50]
    minRequests: 100
    guard: {}
    # Most gateways cannot tell a failed call from a good one, so these are the app's own series.
    counters:
      requests: grpc_server_handled_total{namespace="{{ namespace }}", app="{{ workload }}"}
      errors: grpc_server_handled_total{namespace="{{ namespace }}", app="{{ workload }}", grpc_code=~"Unknown|Internal|Unavailable"}
