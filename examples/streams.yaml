# Two OS streams, and a pool that has moved to the second, with an extension and a kernel argument.
# Put your own images in, by digest. To see what it gives: mcagent render --from examples/streams.yaml
apiVersion: machineconfiguration.openshift.io/v1
kind: OSImageStream
metadata:
  name: cluster
spec:
  defaultStream: debian-12
status:
  availableStreams:
    - name: debian-12
      osImage: registry.example.com/os/debian:12
      osExtensionsImage: registry.example.com/os/debian-extensions:12
    - name: debian-13
      osImage: registry.example.com/os/debian:13
      osExtensionsImage: registry.example.com/os/debian-extensions:13
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata:
  name: worker
spec:
  machineConfigSelector:
    matchLabels:
      machineconfiguration.openshift.io/role: worker
  osImageStream:
    name: debian-13
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 60-os
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  extensions:
    - usbguard
  kernelArguments:
    - psi=1
