apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shop
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "shop.selectorLabels" . | nindent 6 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: shop
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: shop
      {{- if not .Values.isCopied }}
      app.kubernetes.io/name: shop
      {{- end }}
  ingress: [{ ports: [{ port: http }] }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: {{ .Values.workers }}
  selector: { matchLabels: { app: worker } }
  template:
    metadata: { labels: { app: worker } }
    spec:
      containers:
        - name: worker
          image: "{{ .Values.image.repository }}:{{ .Values.workerTag | default 1 }}"
{{- with .Values.after }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: after
  annotations: { argocd.argoproj.io/sync-wave: "1" }
data: { version: {{ quote . }} }
{{- end }}
