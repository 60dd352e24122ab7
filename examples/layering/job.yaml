# Builds the image of the layered pool `worker`, and publishes it as a MachineOSBuild. For rollout=self.
#
# Replace the three images, which need mcagent, buildah and kubectl. Put the registries' logins into
# the Secret `registry-logins`, of type kubernetes.io/dockerconfigjson. For each later build, delete the Job and
# apply this again.
#
# Whoever can publish a MachineOSBuild chooses the nodes' OS, so guard this namespace as you do the nodes.
apiVersion: v1
kind: Namespace
metadata:
  name: mcagent-build
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: builder, namespace: mcagent-build}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: mcagent-build}
rules:
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigs, machineconfigpools, osimagestreams, controllerconfigs, kubeletconfigs,
                containerruntimeconfigs, machineosconfigs, machineosbuilds, pinnedimagesets]
    verbs: [list, watch]
  - apiGroups: [config.openshift.io]
    resources: [clusterversions, featuregates, nodes, apiservers, clusterimagepolicies, imagepolicies, images,
                imagedigestmirrorsets, imagetagmirrorsets]
    verbs: [list, watch]
  - apiGroups: [operator.openshift.io]
    resources: [imagecontentsourcepolicies, machineconfigurations]
    verbs: [list, watch]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineosbuilds]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: mcagent-build}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mcagent-build}
subjects:
  - {kind: ServiceAccount, name: builder, namespace: mcagent-build}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kubeconfig, namespace: mcagent-build}
data:
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: pod
    contexts: [{name: pod, context: {cluster: pod, user: pod}}]
    clusters:
      - name: pod
        cluster:
          server: https://kubernetes.default.svc
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users:
      - name: pod
        user: {tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token}
---
apiVersion: batch/v1
kind: Job
metadata: {name: build-worker, namespace: mcagent-build}
spec:
  backoffLimit: 2
  template:
    spec:
      serviceAccountName: builder
      restartPolicy: Never
      initContainers:
        - name: render
          image: registry.example.com/tools/mcagent
          command: [mcagent, render, --kubeconfig=/config/kubeconfig, --rollout=self, --pool=worker,
                    --format=containerfile, --output=context]
          workingDir: /work
          volumeMounts:
            - {name: work, mountPath: /work}
            - {name: kubeconfig, mountPath: /config}
        - name: build
          image: registry.example.com/tools/buildah
          command:
            - sh
            - -ec
            - |
              buildah build --tag "$(cat context/push-spec)" context
              buildah push --digestfile digest "$(cat context/push-spec)"
              sed "s/@DIGEST/@$(cat digest)/" context/machineosbuild.yaml.in >machineosbuild.yaml
          workingDir: /work
          env:
            - {name: BUILDAH_ISOLATION, value: chroot}
            - {name: REGISTRY_AUTH_FILE, value: /logins/.dockerconfigjson}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: work, mountPath: /work}
            - {name: storage, mountPath: /var/lib/containers}
            - {name: logins, mountPath: /logins, readOnly: true}
      containers:
        - name: publish
          image: registry.example.com/tools/kubectl
          command: [kubectl, apply, --filename=machineosbuild.yaml]
          workingDir: /work
          volumeMounts:
            - {name: work, mountPath: /work}
      volumes:
        - {name: work, emptyDir: {}}
        - {name: storage, emptyDir: {}}
        - {name: kubeconfig, configMap: {name: kubeconfig}}
        - {name: logins, secret: {secretName: registry-logins}}
