{{- define "serin.runArgs" -}}
{{- $elects := .Values.leaderElection.enabled }}
{{- $mesh := .Values.controlplane.kubeconfig }}
- run
- --port=8080
- --log-level={{ .Values.logLevel | default "info" }}
- {{ print "--metrics-server=" (.Values.metricsServer | default "") | quote }}
- --gate-deadline={{ .Values.gateDeadline }}
- --start-gate-deadline={{ .Values.startGateDeadline }}
{{- if .Values.gateTimeoutPerRequest }}
- --gate-timeout-per-request
{{- end }}
{{- if (.Values.records).crashLogs }}
- --record-crash-logs
{{- end }}
{{- if (.Values.guard).readLogs }}
- --read-logs
{{- end }}
{{- if .Values.noCrossNamespaceRefs }}
- --no-cross-namespace-refs
{{- end }}
{{- if not .Values.configTracking.enabled }}
- --enable-config-tracking=false
{{- end }}
{{- if $elects }}
- --enable-leader-election
- --leader-election-namespace={{ include "serin.leaseNamespace" . }}
{{- end }}
{{- range $flag, $value := dict
  "mesh-provider" .Values.meshProvider
  "ingress-class" .Values.ingressClass
  "ingress-annotations-prefix" .Values.ingressAnnotationsPrefix
  "namespace" .Values.namespace
  "namespaces" (join "," .Values.namespaces)
  "dashboard-url" .Values.dashboard.url
  "selector" .Values.selector
  "selector-labels" .Values.selectorLabels
  "include-label-prefix" .Values.includeLabelPrefix
  "allowed-destinations" (join "," .Values.allowedDestinations)
  "rollout-deadline" .Values.rolloutDeadline
  "cloud-identity" (join "," .Values.cloudIdentity)
  "cluster-name" (.Values.clusterName | default .Values.slack.clusterName)
  "slack-channel" .Values.slack.channel
  "slack-user" .Values.slack.user
  "kubeconfig-service-mesh" (empty $mesh.secretName | ternary "" (print "/etc/serin/mesh/" $mesh.key)) }}
{{- if $value }}
- {{ print "--" $flag "=" $value | quote }}
{{- end }}
{{- end }}
{{- end }}

{{- $args := include "serin.runArgs" . }}
{{- /* A repeated flag would stop the controller. These four also decide its roles and its Lease. */}}
{{- $taken := list "namespace" "namespaces" "selector" "enable-leader-election" }}
{{- range fromYamlArray $args | rest }}
{{- $taken = append $taken (splitList "=" . | first | trimAll "-") }}
{{- end }}
{{- range .Values.extraArgs }}
{{- $flag := regexFind "^--?[a-z-]+" (toString .) | trimAll "-" }}
{{- if has (get (dict "n" "namespace" "l" "selector") $flag | default $flag) $taken }}
{{- fail (printf "extraArgs has the flag %s, which the chart manages: remove it, and set the value that docs/install.md lists for it" $flag) }}
{{- end }}
{{- end }}
{{- $elects := .Values.leaderElection.enabled }}
{{- $receivers := include "serin.receivers" . | fromJson }}
{{- $volumes := .Values.additionalVolumes | default list }}
{{- $mounts := .Values.additionalVolumeMounts | default list }}
{{- with .Values.controlplane.kubeconfig.secretName }}
{{- $volumes = append $volumes (dict "name" "mesh" "secret" (dict "secretName" .)) }}
{{- $mounts = append $mounts (dict "name" "mesh" "mountPath" "/etc/serin/mesh" "readOnly" true) }}
{{- end }}
{{- $lease := list $elects (include "serin.leaseNamespace" .) (include "serin.namespaces" .) .Values.selector | toJson | sha256sum | trunc 16 }}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace (include "serin.fullname" .) }}
{{- $sameLease := or (not $running) (eq $lease (dig "metadata" "annotations" "serin.flagger.app/lease" "" $running)) }}
{{- $labels := include "serin.labels" . | fromYaml }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "serin.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "serin.strings" (list $labels .Values.deploymentLabels) }}
  annotations: {{ include "serin.strings" (list (dict "serin.flagger.app/lease" $lease) .Values.annotations) }}
spec:
  replicas: {{ $elects | ternary .Values.leaderElection.replicaCount 1 }}
  {{- if and $elects $sameLease }}
  strategy: { type: RollingUpdate, rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } }
  {{- else }}
  # Two controllers that do not share a Lease must never run at once.
  strategy: { type: Recreate }
  {{- end }}
  selector:
    matchLabels:
      {{- include "serin.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ include "serin.strings" (list $labels .Values.podLabels) }}
      {{- $meshed := dict }}
      {{- if (.Values.linkerdAuthPolicy).create }}{{ $meshed = dict "linkerd.io/inject" "enabled" }}{{ end }}
      {{- $annotations := dict }}
      {{- with $receivers }}
      {{- $_ := set $annotations "serin.flagger.app/receivers" (toJson . | sha256sum) }}
      {{- end }}
      {{- /* The controller learns at its start which policies it may read, so new roles restart it. */}}
      {{- $_ := set $annotations "serin.flagger.app/policies" (toJson .Values.policies | sha256sum) }}
      annotations: {{ include "serin.strings" (list $annotations .Values.podAnnotations $meshed) }}
    spec:
      serviceAccountName: {{ include "serin.serviceAccount" . }}
      {{- include "serin.pod" . | nindent 6 }}
      {{- include "serin.placement" (dict "root" . "selector" (include "serin.selector" . | fromYaml) "replicated" $elects) | nindent 6 }}
      volumes: {{ toJson $volumes }}
      containers:
        - name: serin
          {{- include "serin.container" (dict "root" . "resources" .Values.resources) | nindent 10 }}
          {{- with .Values.env }}
          env: {{ toJson . }}
          {{- end }}
          volumeMounts: {{ toJson $mounts }}
          {{- if $receivers }}
          envFrom: [{ secretRef: { name: {{ include "serin.fullname" . }}-receivers } }]
          {{- end }}
          args:
            {{- $args | trim | nindent 12 }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - { name: http, containerPort: 8080 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
