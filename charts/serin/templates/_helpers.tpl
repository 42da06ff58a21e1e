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
{{- $all := dict "SLACK_URL" .Values.slack.url "SLACK_PROXY_URL" (.Values.slack.proxyUrl | default .Values.slack.proxy) "MSTEAMS_URL" .Values.msteams.url "MSTEAMS_PROXY_URL" (.Values.msteams.proxyUrl | default (get .Values.msteams "proxy-url")) "EVENT_WEBHOOK_URL" .Values.eventWebhook -}}
{{- $set := dict -}}
{{- range $name, $value := $all }}{{ if $value }}{{ $_ := set $set $name $value }}{{ end }}{{ end -}}
{{ toJson $set }}
{{- end }}

{{/*
Merges a list of maps of labels or annotations, of which the first wins, and gives JSON.
Kubernetes takes only strings there, so a boolean or a number becomes one.
*/}}
{{- define "serin.strings" -}}
{{- $strings := dict }}
{{- range reverse . }}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}
{{- $_ := set $strings $key (kindIs "string" $value | ternary $value (toJson $value)) }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $strings }}
{{- end }}

{{/*
Takes "root" and "value", and gives the value as YAML with its templates expanded. Flagger's default
affinity calls a template of Flagger's chart. Defining that name here would replace Flagger's own in
a parent chart that holds both, so the call is renamed.
*/}}
{{- define "serin.expanded" -}}
{{ tpl (regexReplaceAll `"flagger\.(name|fullname)"` (toYaml .value) `"serin.${1}"`) .root }}
{{- end }}

{{/* What the spec of every pod of the chart has. */}}
{{- define "serin.pod" -}}
enableServiceLinks: false
{{- with .Values.image.pullSecret }}
imagePullSecrets: [{ name: {{ quote . }} }]
{{- end }}
{{- with .Values.podPriorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with .Values.podSecurityContext }}
securityContext: {{ toJson . }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ include "serin.strings" (list .) }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{/*
The affinity and topology spread of a pod. Takes "root", and for the pods of a Deployment also
"selector", which is a map of their labels, and "replicated", which makes them prefer different nodes.
*/}}
{{- define "serin.placement" -}}
{{- $own := dict "matchLabels" .selector }}
{{- if .root.Values.affinity }}
affinity:
  {{- include "serin.expanded" (dict "root" .root "value" .root.Values.affinity) | nindent 2 }}
{{- else if .replicated }}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm: { topologyKey: kubernetes.io/hostname, labelSelector: {{ toJson $own }} }
{{- end }}
{{- if and .selector .root.Values.topologySpreadConstraints }}
topologySpreadConstraints:
  {{- range .root.Values.topologySpreadConstraints }}
  {{- $constraint := hasKey . "labelSelector" | ternary . (set (deepCopy .) "labelSelector" $own) }}
  {{- include "serin.expanded" (dict "root" $.root "value" (list $constraint)) | nindent 2 }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes "root", and optionally an "image" whose repository, tag or digest replaces the chart's. */}}
{{- define "serin.image" -}}
{{- $chart := .root.Values.image }}
{{- $own := .image | default dict }}
{{- $repository := $own.repository | default $chart.repository | required "image.repository is required: build an image with `make image`, push it, and name it here" }}
{{- if regexMatch "(^|/)(fluxcd|weaveworks)/flagger$" $repository }}
{{- fail (printf "image.repository is %s, which is Flagger's image: set image.repository and image.tag to those of Serin's" $repository) }}
{{- end }}
{{- /* A digest names one image, so another repository or tag does not inherit it. */}}
{{- $digest := $own.digest | default (or $own.repository $own.tag | empty | ternary $chart.digest "") }}
{{- if $digest }}
{{- printf "%s@%s" $repository $digest }}
{{- else }}
{{- printf "%s:%s" $repository ($own.tag | default $chart.tag | default .root.Chart.AppVersion) }}
{{- end }}
{{- end }}

{{/* What every container of the chart has. Takes "root", "resources", and optionally "image". */}}
{{- define "serin.container" -}}
image: {{ include "serin.image" . | quote }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
resources: {{ toJson .resources }}
{{- if .root.Values.securityContext.enabled }}
securityContext: {{ toJson .root.Values.securityContext.context }}
{{- end }}
{{- end }}
