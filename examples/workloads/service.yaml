# A Service as the target. Run both versions yourself, and change the selector to start a rollout.
apiVersion: v1
kind: Service
metadata:
  name: ledger
spec:
  selector: { app: ledger, version: v1 }
  ports:
    - { name: http, port: 80, targetPort: 8080 }
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: ledger
spec:
  provider: istio
  targetRef: { apiVersion: v1, kind: Service, name: ledger }
  service: { port: 80 }
  analysis:
    threshold: 2
    stepWeights: [10, 50]
    metrics:
      - name: errors
        templateRef: { name: ledger-errors }
        thresholdRange: { max: 1 }
---
# The built-in metrics select a workload, and a Service has none.
apiVersion: flagger.app/v1beta1
kind: MetricTemplate
metadata:
  name: ledger-errors
spec:
  provider: { type: prometheus, address: "http://prometheus.istio-system:9090" }
  query: |
    100 * (sum(rate(istio_requests_total{reporter="source", response_code=~"5.*",
      destination_service_namespace="{{ namespace }}", destination_service_name="{{ service }}-canary"}[{{ interval }}])) or vector(0))
    / sum(rate(istio_requests_total{reporter="source",
      destination_service_namespace="{{ namespace }}", destination_service_name="{{ service }}-canary"}[{{ interval }}]))
