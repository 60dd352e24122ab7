# Keeps each agent to its own Node and that node's pods. It needs Kubernetes 1.30 or later.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: mcagent-own-node}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - name: agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:mcagent-system:agent' ||
        'mcagent:nodes' in request.userInfo.groups
  variables:
    - name: node
      expression: >-
        request.userInfo.username.startsWith('mcagent:node:') ? request.userInfo.username.substring(13) :
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: before
      expression: dyn(oldObject.metadata).?annotations.orValue({})
    - name: after
      expression: dyn(object.metadata).?annotations.orValue({})
    - name: changed
      expression: >-
        variables.before.filter(key, !(key in variables.after)) +
        variables.after.filter(key, variables.before[?key] != variables.after[?key])
    - name: sameMetadata
      expression: >-
        ['labels', 'finalizers', 'ownerReferences'].all(key,
          dyn(object.metadata)[?key] == dyn(oldObject.metadata)[?key])
  validations:
    - expression: request.name == variables.node
      reason: Forbidden
      message: an agent may change only its own Node, and its credentials must name that Node
    - expression: >-
        variables.sameMetadata &&
        ['taints', 'podCIDRs', 'providerID'].all(key, dyn(object.spec)[?key] == dyn(oldObject.spec)[?key]) &&
        variables.changed.all(key, key.matches(r'^(machineconfiguration\.openshift\.io|mcagent(\.io)?)/'))
      reason: Forbidden
      message: an agent may change only its own annotations and the cordon
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: mcagent-own-node}
spec:
  policyName: mcagent-own-node
  validationActions: [Deny]
---
# An Eviction does not name the pod's node, so the pods of its namespace are the policy's parameters.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: mcagent-own-pods}
spec:
  paramKind: {apiVersion: v1, kind: Pod}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
  matchConditions:
    - name: agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:mcagent-system:agent' ||
        'mcagent:nodes' in request.userInfo.groups
    - name: pod
      expression: params.metadata.name == request.name
  variables:
    - name: node
      expression: >-
        request.userInfo.username.startsWith('mcagent:node:') ? request.userInfo.username.substring(13) :
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
  validations:
    - expression: variables.node != '' && params.spec.?nodeName.orValue('') == variables.node
      reason: Forbidden
      message: an agent may evict only the pods of its own Node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: mcagent-own-pods}
spec:
  policyName: mcagent-own-pods
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: mcagent-pool-retry}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [machineconfiguration.openshift.io]
        apiVersions: [v1]
        resources: [machineconfigpools]
        operations: [UPDATE]
  matchConditions:
    - name: agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:mcagent-system:agent' ||
        'mcagent:nodes' in request.userInfo.groups
  variables:
    - name: before
      expression: dyn(oldObject.metadata).?annotations.orValue({})
    - name: after
      expression: dyn(object.metadata).?annotations.orValue({})
    - name: changed
      expression: >-
        variables.before.filter(key, !(key in variables.after)) +
        variables.after.filter(key, variables.before[?key] != variables.after[?key])
    - name: sameMetadata
      expression: >-
        ['labels', 'finalizers', 'ownerReferences'].all(key,
          dyn(object.metadata)[?key] == dyn(oldObject.metadata)[?key])
  validations:
    - expression: >-
        variables.sameMetadata && object.metadata.generation == oldObject.metadata.generation &&
        variables.changed.all(key, key == 'mcagent/retry')
      reason: Forbidden
      message: an agent may retry a pool, and change nothing else of it
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: mcagent-pool-retry}
spec:
  policyName: mcagent-pool-retry
  validationActions: [Deny]
