apiVersion: serin.flagger.app/v1alpha1
kind: RolloutTemplate
metadata:
  name: standard
spec:
  analysis:
    interval: 1s
    threshold: 2
    steps:
      - { weight: 25, duration: 2s }
      - { name: sign-off, weight: 50, approval: {} }
    metrics:
      - { name: request-success-rate, interval: 5s, thresholdRange: { min: 99 } }
