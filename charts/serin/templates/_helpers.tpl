{{- define "serin.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Short enough for the Job's name, which adds "-crds" and becomes a label value. */}}
{{- define "serin.fullname" -}}
{{- $name := include "serin.name" . -}}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{ .Values.fullnameOverride | default $joined | trunc 58 | trimSuffix "-" }}
{{- end }}

{{/* For objects outside the release's namespace, where releases of the same name would collide. */}}
{{- define "serin.globalName" -}}
{{ include "serin.fullname" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "serin.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{ .Values.serviceAccount.name | default (include "serin.fullname" .) }}
{{- else -}}
{{ required "serviceAccount.name is required when serviceAccount.create is false" .Values.serviceAccount.name }}
{{- end -}}
{{- end }}

{{- define "serin.selector" -}}
app.kubernetes.io/name: {{ include "serin.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "serin.labels" -}}
{{ include "serin.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The managed namespaces, with commas between. Empty for all. */}}
{{- define "serin.namespaces" -}}
{{ append .Values.namespaces .Values.namespace | compact | uniq | sortAlpha | join "," }}
{{- end }}

{{/* With one managed namespace the Lease is there, so that one Role is enough. */}}
{{- define "serin.leaseNamespace" -}}
{{ .Values.namespace | default .Release.Namespace }}
{{- end }}

{{/* The variables that hold credentials, as JSON. */}}
{{- define "serin.receivers" -}}
{{- $all := dict "SLACK_URL" .Values.slack.url "SLACK_PROXY_URL" (.Values.slack.proxyUrl | default .Values.slack.proxy) "MSTEAMS_URL" .Values.msteams.url "MSTEAMS_PROXY_URL" .Values.msteams.proxyUrl "EVENT_WEBHOOK_URL" .Values.eventWebhook -}}
{{- $set := dict -}}
{{- range $name, $value := $all }}{{ if $value }}{{ $_ := set $set $name $value }}{{ end }}{{ end -}}
{{ toJson $set }}
{{- end }}

{{/* What the controller's pod and the Job's pod share. */}}
{{- define "serin.pod" -}}
enableServiceLinks: false
{{- with .Values.image.pullSecret }}
imagePullSecrets: [{ name: {{ quote . }} }]
{{- end }}
{{- with .Values.podPriorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- if and .Values.leaderElection.enabled (not .Values.affinity) }}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector: { matchLabels: {{ include "serin.selector" . | fromYaml | toJson }} }
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "serin.container" -}}
{{- $repository := required "image.repository is required: build an image from the Dockerfile, push it, and name it here" .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
resources: {{ toJson .Values.resources }}
{{- if .Values.securityContext.enabled }}
securityContext: {{ toJson .Values.securityContext.context }}
{{- end }}
{{- with .Values.env }}
env: {{ toJson . }}
{{- end }}
{{- end }}
