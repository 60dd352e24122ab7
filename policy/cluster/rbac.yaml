# What mcagent needs under a controller. Apply with: kubectl apply -f rbac.yaml
#
# The kubelet's identity (group system:nodes) is the better choice: the Node authorizer already lets it read
# and patch its own Node, and the NodeRestriction admission plugin keeps it from the others.
# Any other identity joins the group mcagent, and can then patch every Node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mcagent-configs
rules:
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigs]
    verbs: [get]
  # For `mcagent streams` alone.
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [osimagestreams]
    resourceNames: [cluster]
    verbs: [get]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigpools, pinnedimagesets]
    verbs: [get, list, watch]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [controllerconfigs]
    resourceNames: [machine-config-controller]
    verbs: [get, list, watch]
  - apiGroups: [operator.openshift.io]
    resources: [machineconfigurations]
    resourceNames: [cluster]
    verbs: [get, list, watch]
  - apiGroups: [config.openshift.io]
    resources: [featuregates]
    resourceNames: [cluster]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubeconfig-data]
    verbs: [get, list, watch]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfignodes]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfignodes/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mcagent-configs
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mcagent-configs}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: mcagent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mcagent-nodes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mcagent-nodes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mcagent-nodes}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: mcagent}
