{{- with .Values.linkerdAuthPolicy }}
{{- if .create }}
# Linkerd Viz lets only its own API query its Prometheus. Policies add up, so this takes nothing from that one.
apiVersion: policy.linkerd.io/v1alpha1
kind: AuthorizationPolicy
metadata:
  name: {{ include "serin.globalName" $ }}
  namespace: {{ .namespace | quote }}
  labels:
    {{- include "serin.labels" $ | nindent 4 }}
spec:
  targetRef: { group: policy.linkerd.io, kind: Server, name: prometheus-admin }
  requiredAuthenticationRefs:
    - kind: ServiceAccount
      name: {{ include "serin.serviceAccount" $ }}
      namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
