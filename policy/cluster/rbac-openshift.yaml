# What mcagent needs under OpenShift's operator, beside rbac.yaml. It takes Kubernetes 1.30 or later.
#
# RBAC cannot say "its own", so this policy keeps each node to its own MachineConfigNode. It comes before the
# grant. The operator's own policy, mcn-guards, judges only the service account machine-config-daemon.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: mcagent-own-config-node
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [machineconfiguration.openshift.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [machineconfignodes, machineconfignodes/status]
  matchConditions:
    - name: bound-to-a-node
      expression: >-
        'system:nodes' in request.userInfo.groups ||
        request.userInfo.username == 'system:serviceaccount:kube-system:mcagent'
  validations:
    - expression: >-
        request.userInfo.username == 'system:node:' + object.metadata.name ||
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]
      reason: Forbidden
      message: only its own node may write a MachineConfigNode; use its kubelet's credentials, or a token bound to it
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: mcagent-own-config-node
spec:
  policyName: mcagent-own-config-node
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mcagent-config-nodes
rules:
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfignodes]
    verbs: [list, watch, create, patch]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfignodes/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mcagent-config-nodes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mcagent-config-nodes}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: mcagent}
  - {kind: ServiceAccount, namespace: kube-system, name: mcagent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mcagent-server-ca
  namespace: openshift-machine-config-operator
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubeconfig-data]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mcagent-server-ca
  namespace: openshift-machine-config-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mcagent-server-ca}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: mcagent}
  - {kind: ServiceAccount, namespace: kube-system, name: mcagent}
