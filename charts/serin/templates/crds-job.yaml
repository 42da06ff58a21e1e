{{/*
Helm never upgrades a chart's crds/ folder, and refuses to take over templated CRDs that it did not
create. A Job has neither problem, and the CRDs stay outside the release, so uninstalling keeps them.
Helm creates hooks of one weight by name, so the weights put the Job after its permissions.
*/}}
{{- define "serin.hookMetadata" -}}
labels:
  {{- include "serin.labels" .root | nindent 2 }}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-weight: {{ quote .weight }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- if .Values.crd.apply }}
{{- $name := printf "%s-crds" (include "serin.fullname" .) }}
{{- $role := printf "%s.crds" (include "serin.globalName" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "serin.hookMetadata" (dict "root" . "weight" 0) | nindent 2 }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  {{- include "serin.hookMetadata" (dict "root" . "weight" 0) | nindent 2 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - canaries.flagger.app
      - metrictemplates.flagger.app
      - alertproviders.flagger.app
      - rolloutpolicies.serin.flagger.app
      - clusterrolloutpolicies.serin.flagger.app
      - rollouttemplates.serin.flagger.app
    verbs: [get, create, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
      - mutatingadmissionpolicies
      - mutatingadmissionpolicybindings
    resourceNames: [hold.serin.flagger.app, refresh.serin.flagger.app]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  {{- include "serin.hookMetadata" (dict "root" . "weight" 1) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "serin.hookMetadata" (dict "root" . "weight" 2) | nindent 2 }}
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 240
  template:
    metadata:
      # An injected proxy would keep the Job from ever completing.
      labels: { app.kubernetes.io/name: {{ quote $name }}, sidecar.istio.io/inject: "false" }
      annotations: { linkerd.io/inject: disabled }
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- include "serin.pod" . | nindent 6 }}
      {{- include "serin.placement" (dict "root" .) | nindent 6 }}
      {{- with .Values.additionalVolumes }}
      volumes: {{ toJson . }}
      {{- end }}
      containers:
        - name: crds
          {{- include "serin.container" (dict "root" . "resources" .Values.resources) | nindent 10 }}
          {{- with .Values.env }}
          env: {{ toJson . }}
          {{- end }}
          {{- with .Values.additionalVolumeMounts }}
          volumeMounts: {{ toJson . }}
          {{- end }}
          args: [crds, --apply]
{{- end }}
