# Holds a new template in the write that brings it, and keeps the hold through a write that would drop it.
# It applies only to workloads with the label serin.flagger.app/held, and never to a field manager whose name
# begins with "serin".
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: hold.serin.flagger.app
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  matchConstraints:
    objectSelector:
      matchExpressions: [{ key: serin.flagger.app/held, operator: Exists }]
    resourceRules:
      - { apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments, statefulsets] }
  variables:
    - name: applies
      expression: >-
        !dyn(request.options).?fieldManager.orValue('').startsWith('serin') &&
        dyn(oldObject).metadata.?labels[?'serin.flagger.app/held'].hasValue()
    - name: isNew
      expression: dyn(object).spec.template != dyn(oldObject).spec.template
    - name: advice
      expression: dyn(oldObject).metadata.?annotations[?'serin.flagger.app/if-serin-is-gone'].orValue('')
    - name: partitions
      expression: "[oldObject, object].map(it, dyn(it).spec.?updateStrategy.?rollingUpdate.?partition.orValue(0))"
  mutations:
    # Serin asks by a dry run whether the policy applies, with another value of the label.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !variables.applies && dyn(object).metadata.?labels[?'serin.flagger.app/held'].orValue('') != 'probe' ? [] :
          (has(object.metadata.labels) ? [] : [JSONPatch{op: 'add', path: '/metadata/labels', value: {}}]) +
          [JSONPatch{op: 'add', path: '/metadata/labels/serin.flagger.app~1held', value: 'true'}]
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !variables.applies || variables.advice == '' ? [] :
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) +
          [JSONPatch{op: 'add', path: '/metadata/annotations/serin.flagger.app~1if-serin-is-gone', value: variables.advice}]
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.applies && request.kind.kind == 'Deployment' &&
          (variables.isNew || dyn(oldObject).spec.?paused.orValue(false)) ?
          [JSONPatch{op: 'add', path: '/spec/paused', value: true}] : []
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.applies && request.kind.kind == 'StatefulSet' &&
          dyn(object).spec.?updateStrategy.?type.orValue('') == 'RollingUpdate' &&
          (variables.isNew || variables.partitions[1] < variables.partitions[0]) ?
          (dyn(object).spec.updateStrategy.?rollingUpdate.hasValue() ? [] :
          [JSONPatch{op: 'add', path: '/spec/updateStrategy/rollingUpdate', value: {}}]) +
          [JSONPatch{op: 'add', path: '/spec/updateStrategy/rollingUpdate/partition',
          value: variables.isNew ? 32767 : variables.partitions[0]}] : []
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: hold.serin.flagger.app
spec:
  policyName: hold.serin.flagger.app
---
# An annotation raises no generation, so a tool that waits would find the last verdict and stop there.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: refresh.serin.flagger.app
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - { apiGroups: [flagger.app], apiVersions: [v1beta1], operations: [UPDATE], resources: [canaries] }
  matchConditions:
    - name: has-a-new-token
      expression: >-
        dyn(object).spec.?inPlace.orValue(false) &&
        dyn(object).metadata.?annotations[?'serin.flagger.app/refresh'].hasValue() &&
        dyn(object).metadata.?annotations[?'serin.flagger.app/refresh'] !=
        dyn(oldObject).metadata.?annotations[?'serin.flagger.app/refresh'] &&
        dyn(object).spec.?refresh == dyn(oldObject).spec.?refresh
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: 'add', path: '/spec/refresh', value: dyn(object).metadata.annotations['serin.flagger.app/refresh']}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: refresh.serin.flagger.app
spec:
  policyName: refresh.serin.flagger.app
