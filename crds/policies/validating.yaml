# Refuses a write that would release a template which Serin has not judged. It applies only to workloads
# with the label serin.flagger.app/held, and never to a field manager whose name begins with "serin".
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hold.serin.flagger.app
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions: [{ key: serin.flagger.app/held, operator: Exists }]
    resourceRules:
      - { apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments, statefulsets] }
  variables:
    - name: label
      expression: dyn(object).metadata.?labels[?'serin.flagger.app/held'].orValue('')
    - name: isExempt
      expression: >-
        dyn(request.options).?fieldManager.orValue('').startsWith('serin') ||
        !dyn(oldObject).metadata.?labels[?'serin.flagger.app/held'].hasValue()
    - name: isDeployment
      expression: request.kind.kind == 'Deployment'
    - name: partitions
      expression: "[oldObject, object].map(it, dyn(it).spec.?updateStrategy.?rollingUpdate.?partition.orValue(0))"
    - name: wasHeld
      expression: "variables.isDeployment ? dyn(oldObject).spec.?paused.orValue(false) : variables.partitions[0] > 0"
    - name: isLifted
      expression: >-
        variables.isDeployment ? variables.wasHeld && !dyn(object).spec.?paused.orValue(false)
        : variables.partitions[1] < variables.partitions[0]
    - name: isHeld
      expression: "variables.isDeployment ? dyn(object).spec.?paused.orValue(false) : variables.partitions[1] > 0"
    - name: remedy
      expression: >-
        ' If Serin is gone, the annotation serin.flagger.app/if-serin-is-gone says how to free ' + object.metadata.name + '.'
  validations:
    # Serin asks by a dry run whether the policy applies.
    - expression: variables.label != 'probe'
      message: Serin's validating policy is in force
    - expression: variables.isExempt || variables.label != '' && !variables.isLifted
      messageExpression: >-
        'This would end the hold by which Serin keeps new templates from running unchecked. Use apply or patch in place of
        replace, and leave ' + (variables.isDeployment ? 'spec.paused' : 'the partition') + ' alone. To skip the analysis,
        run `serin promote`.' + variables.remedy
    - expression: variables.isExempt || variables.isHeld || object.spec.template == oldObject.spec.template
      messageExpression: >-
        'Serin is promoting the last template, and a new one would run unchecked. Try again once `serin wait` has returned.' +
        variables.remedy
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hold.serin.flagger.app
spec:
  policyName: hold.serin.flagger.app
  validationActions: [Deny]
