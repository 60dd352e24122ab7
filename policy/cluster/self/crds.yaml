# The kinds that mcagent renders under rollout=self. Not for OpenShift, whose own definitions these would replace.
#
# The schemas keep every field, and the agents name any fault. Only a pool has a status of its own; that of the
# other kinds is the admin's to write, with the rest of the object.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: machineconfigpools.machineconfiguration.openshift.io}
spec:
  group: machineconfiguration.openshift.io
  scope: Cluster
  names: {kind: MachineConfigPool, plural: machineconfigpools, shortNames: [mcp]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Stream, type: string, jsonPath: .status.osImageStream.name}
        - {name: Updated, type: string, jsonPath: '.status.conditions[?(@.type=="Updated")].status'}
        - {name: Updating, type: string, jsonPath: '.status.conditions[?(@.type=="Updating")].status'}
        - {name: Degraded, type: string, jsonPath: '.status.conditions[?(@.type=="Degraded")].status'}
        - {name: Nodes, type: integer, jsonPath: .status.machineCount}
        - {name: Up-to-date, type: integer, jsonPath: .status.updatedMachineCount}
        - {name: Unavailable, type: integer, jsonPath: .status.unavailableMachineCount}
        - {name: Stopped, type: string, jsonPath: '.status.conditions[?(@.type=="Updating")].reason'}
        - {name: Config, type: string, priority: 1, jsonPath: .status.configuration.name}
        - {name: Target, type: string, priority: 1, jsonPath: .status.target.name}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            # The names of the pool's Leases begin with it.
            metadata: {type: object, properties: {name: {type: string, maxLength: 200}}}
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                paused: {type: boolean, description: No node begins an update.}
                maxUnavailable:
                  description: How many nodes may be updating, down or cordoned at once, such as 2 or 25%.
                  x-kubernetes-int-or-string: true
                  minimum: 0
                  pattern: ^(100|[0-9]{1,2})%$
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: machineconfigs.machineconfiguration.openshift.io}
spec:
  group: machineconfiguration.openshift.io
  scope: Cluster
  names: {kind: MachineConfig, plural: machineconfigs, shortNames: [mc]}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Role, type: string, jsonPath: '.metadata.labels.machineconfiguration\.openshift\.io/role'}
        - {name: Ignition, type: string, jsonPath: .spec.config.ignition.version}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: osimagestreams.machineconfiguration.openshift.io}
spec:
  group: machineconfiguration.openshift.io
  scope: Cluster
  names: {kind: OSImageStream, plural: osimagestreams}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Default, type: string, jsonPath: .spec.defaultStream}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: controllerconfigs.machineconfiguration.openshift.io}
spec:
  group: machineconfiguration.openshift.io
  scope: Cluster
  names: {kind: ControllerConfig, plural: controllerconfigs}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kubeletconfigs.machineconfiguration.openshift.io}
spec:
  group: machineconfiguration.openshift.io
  scope: Cluster
  names: {kind: KubeletConfig, plural: kubeletconfigs}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: containerruntimeconfigs.machineconfiguration.openshift.io}
spec:
  group: machineconfiguration.openshift.io
  scope: Cluster
  names: {kind: ContainerRuntimeConfig, plural: containerruntimeconfigs, shortNames: [ctrcfg]}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: machineosconfigs.machineconfiguration.openshift.io}
spec:
  group: machineconfiguration.openshift.io
  scope: Cluster
  names: {kind: MachineOSConfig, plural: machineosconfigs}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Pool, type: string, jsonPath: .spec.machineConfigPool.name}
        - {name: Image, type: string, jsonPath: .status.currentImagePullSpec}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: machineosbuilds.machineconfiguration.openshift.io}
spec:
  group: machineconfiguration.openshift.io
  scope: Cluster
  names: {kind: MachineOSBuild, plural: machineosbuilds}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Config, type: string, jsonPath: .spec.machineConfig.name}
        - {name: Image, type: string, jsonPath: .status.digestedImagePushSpec}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pinnedimagesets.machineconfiguration.openshift.io}
spec:
  group: machineconfiguration.openshift.io
  scope: Cluster
  names: {kind: PinnedImageSet, plural: pinnedimagesets}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterversions.config.openshift.io}
spec:
  group: config.openshift.io
  scope: Cluster
  names: {kind: ClusterVersion, plural: clusterversions}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: featuregates.config.openshift.io}
spec:
  group: config.openshift.io
  scope: Cluster
  names: {kind: FeatureGate, plural: featuregates}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nodes.config.openshift.io}
spec:
  group: config.openshift.io
  scope: Cluster
  names: {kind: Node, plural: nodes}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: apiservers.config.openshift.io}
spec:
  group: config.openshift.io
  scope: Cluster
  names: {kind: APIServer, plural: apiservers}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterimagepolicies.config.openshift.io}
spec:
  group: config.openshift.io
  scope: Cluster
  names: {kind: ClusterImagePolicy, plural: clusterimagepolicies}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: imagepolicies.config.openshift.io}
spec:
  group: config.openshift.io
  scope: Namespaced
  names: {kind: ImagePolicy, plural: imagepolicies}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: images.config.openshift.io}
spec:
  group: config.openshift.io
  scope: Cluster
  names: {kind: Image, plural: images}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: imagedigestmirrorsets.config.openshift.io}
spec:
  group: config.openshift.io
  scope: Cluster
  names: {kind: ImageDigestMirrorSet, plural: imagedigestmirrorsets, shortNames: [idms]}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: imagetagmirrorsets.config.openshift.io}
spec:
  group: config.openshift.io
  scope: Cluster
  names: {kind: ImageTagMirrorSet, plural: imagetagmirrorsets, shortNames: [itms]}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: imagecontentsourcepolicies.operator.openshift.io}
spec:
  group: operator.openshift.io
  scope: Cluster
  names: {kind: ImageContentSourcePolicy, plural: imagecontentsourcepolicies}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: machineconfigurations.operator.openshift.io}
spec:
  group: operator.openshift.io
  scope: Cluster
  names: {kind: MachineConfiguration, plural: machineconfigurations}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
