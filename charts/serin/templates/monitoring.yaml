{{- define "serin.monitoringMetadata" -}}
name: {{ include "serin.fullname" .root }}
namespace: {{ .settings.namespace | default .root.Release.Namespace | quote }}
labels: {{ include "serin.strings" (list .settings.labels .settings.additionalLabels (include "serin.labels" .root | fromYaml)) }}
{{- end }}

{{- range $kind, $settings := dict "ServiceMonitor" .Values.serviceMonitor "PodMonitor" .Values.podMonitor }}
{{- if $settings.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: {{ $kind }}
metadata:
  {{- include "serin.monitoringMetadata" (dict "root" $ "settings" $settings) | nindent 2 }}
spec:
  namespaceSelector: { matchNames: [{{ $.Release.Namespace | quote }}] }
  selector:
    matchLabels:
      {{- include "serin.selector" $ | nindent 6 }}
  {{ eq $kind "PodMonitor" | ternary "podMetricsEndpoints" "endpoints" }}:
    # Without honorLabels, a Canary's namespace becomes exported_namespace.
    - { port: http, path: /metrics, interval: {{ $settings.interval }}, honorLabels: {{ dig "honorLabels" true $settings }} }
{{- end }}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "serin.monitoringMetadata" (dict "root" . "settings" dict) | nindent 2 }}
spec:
  selector:
    {{- include "serin.selector" . | nindent 4 }}
  ports: [{ name: http, port: 8080, targetPort: http }]
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "serin.monitoringMetadata" (dict "root" . "settings" .Values.prometheusRule) | nindent 2 }}
spec:
  {{- .Files.Get "files/rules.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "serin.monitoringMetadata" (dict "root" . "settings" .Values.grafanaDashboard) | nindent 2 }}
data:
  serin.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
