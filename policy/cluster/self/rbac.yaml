# What mcagent needs under rollout=self. admission.yaml keeps each agent to its own node.
#
# An agent logs in as the service account, with a token that is bound to its Node, or as the user
# mcagent:node:NAME in the group mcagent:nodes. The kubelet's identity will not do: the NodeRestriction admission
# plugin keeps it from these Leases.
apiVersion: v1
kind: Namespace
metadata: {name: mcagent-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: agent, namespace: mcagent-system}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: mcagent-self}
rules:
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigs, machineconfigpools, osimagestreams, controllerconfigs, kubeletconfigs,
                containerruntimeconfigs, machineosconfigs, machineosbuilds, pinnedimagesets]
    verbs: [get, list, watch]
  - apiGroups: [config.openshift.io]
    resources: [clusterversions, featuregates, nodes, apiservers, clusterimagepolicies, imagepolicies, images,
                imagedigestmirrorsets, imagetagmirrorsets]
    verbs: [get, list, watch]
  - apiGroups: [operator.openshift.io]
    resources: [imagecontentsourcepolicies, machineconfigurations]
    verbs: [get, list, watch]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigpools/status]
    verbs: [update]
  # For `mcagent retry --pool`.
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigpools]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # To see whether the machine-config controller runs.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [machine-config-controller]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: mcagent-self}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mcagent-self}
subjects:
  - {kind: ServiceAccount, name: agent, namespace: mcagent-system}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "mcagent:nodes"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: mcagent-leases, namespace: mcagent-system}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: mcagent-leases, namespace: mcagent-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mcagent-leases}
subjects:
  - {kind: ServiceAccount, name: agent, namespace: mcagent-system}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "mcagent:nodes"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: mcagent-self-events, namespace: default}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: mcagent-self-events, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mcagent-self-events}
subjects:
  - {kind: ServiceAccount, name: agent, namespace: mcagent-system}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "mcagent:nodes"}
