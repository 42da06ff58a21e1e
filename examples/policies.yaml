# docs/policies.md explains these.
apiVersion: serin.flagger.app/v1alpha1
kind: ClusterRolloutPolicy
metadata:
  name: production
spec:
  namespaceSelector:
    matchLabels: { environment: production }
  maxConcurrent: 3
  windows:
    - { days: [Mon, Tue, Wed, Thu], from: "09:00", to: "17:00", timeZone: Europe/Berlin }
  freezes:
    - { from: "2027-11-25T00:00:00Z", to: "2027-11-30T00:00:00Z", reason: sales week }
  allowOverride: true
---
apiVersion: serin.flagger.app/v1alpha1
kind: RolloutPolicy
metadata:
  name: checkout
spec:
  selector:
    matchLabels: { part-of: checkout }
  together: { gatherFor: 30s }
