# A pool of workers with the realtime kernel of their stream, and two processors kept free for their work.
# A host joins it with the setting pool=realtime, or by its Node's label. To see what it gives:
#   mcagent render --pool realtime --from examples/streams.yaml --from examples/realtime-pool.yaml
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata:
  name: realtime
spec:
  nodeSelector:
    matchLabels:
      node-role.kubernetes.io/realtime: ""
  machineConfigSelector:
    matchExpressions:
      - key: machineconfiguration.openshift.io/role
        operator: In
        values: [worker, realtime]
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 70-realtime
  labels:
    machineconfiguration.openshift.io/role: realtime
spec:
  kernelType: realtime
  kernelArguments:
    - isolcpus=2,3
    - nohz_full=2,3
