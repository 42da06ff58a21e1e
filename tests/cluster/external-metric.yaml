apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: depths.external.metrics.k8s.io
  annotations: { api-approved.kubernetes.io: "unapproved, a stand-in for tests" }
spec:
  group: external.metrics.k8s.io
  names: { kind: Depth, plural: depths }
  scope: Namespaced
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
---
apiVersion: external.metrics.k8s.io/v1beta1
kind: Depth
metadata: { name: orders, labels: { queue: orders } }
value: 1500m
---
apiVersion: external.metrics.k8s.io/v1beta1
kind: Depth
metadata: { name: mail, labels: { queue: mail } }
value: 9k
