{{- $hasStandby := and .Values.leaderElection.enabled (gt (int .Values.leaderElection.replicaCount) 1) }}
{{- if dig "enabled" $hasStandby .Values.podDisruptionBudget }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "serin.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "serin.labels" . | nindent 4 }}
spec:
  minAvailable: {{ .Values.podDisruptionBudget.minAvailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "serin.selector" . | nindent 6 }}
{{- end }}
