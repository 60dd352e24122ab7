# What mcagent needs under a controller. Apply with: kubectl apply -f rbac.yaml
# On OpenShift, apply rbac-openshift.yaml too. docs/identities.md compares the three identities:
#
# - The kubelet's (group system:nodes) is the best. The Node authorizer already lets it read and patch its own
#   Node and send Events, and the NodeRestriction admission plugin keeps it from other Nodes.
# - The service account kube-system/mcagent cannot patch Nodes, and goes with the setting kubelet-kubeconfig.
# - Any other joins the group mcagent, and can then patch every Node.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mcagent
  namespace: kube-system
---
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
    verbs: [list, watch]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [controllerconfigs]
    resourceNames: [machine-config-controller]
    verbs: [list, watch]
  - apiGroups: [operator.openshift.io]
    resources: [machineconfigurations]
    resourceNames: [cluster]
    verbs: [list, watch]
  - apiGroups: [config.openshift.io]
    resources: [featuregates]
    resourceNames: [cluster]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mcagent-configs
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mcagent-configs}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: mcagent}
  - {kind: ServiceAccount, namespace: kube-system, name: mcagent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mcagent-node-reader
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mcagent-node-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mcagent-node-reader}
subjects:
  - {kind: ServiceAccount, namespace: kube-system, name: mcagent}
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
