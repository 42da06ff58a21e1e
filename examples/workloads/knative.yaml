# A Knative Service. Leave spec.traffic out of its manifest, because Serin writes it.
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: quotes
spec:
  template:
    spec:
      containers:
        - image: registry.example.com/quotes:1.0.0
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: quotes
spec:
  provider: knative
  targetRef: { apiVersion: serving.knative.dev/v1, kind: Service, name: quotes }
  analysis:
    threshold: 2
    stepWeights: [10, 25, 50]
    metrics:
      - name: request-success-rate
        thresholdRange: { min: 99 }
