# A release whose streams are discovered from its images' labels, and the default among them.
# Put your own images in, by digest. To see what it gives: mcagent streams --from examples/release.yaml
apiVersion: image.openshift.io/v1
kind: ImageStream
metadata:
  name: 1.0.0
spec:
  tags:
    # This tag marks the ImageStream as a release's. Its image is not read.
    - name: machine-config-operator
    - name: stream-coreos-13
      from: {kind: DockerImage, name: "registry.example.com/os/debian:13"}
    - name: stream-coreos-13-extensions
      from: {kind: DockerImage, name: "registry.example.com/os/debian-extensions:13"}
---
apiVersion: machineconfiguration.openshift.io/v1
kind: OSImageStream
metadata:
  name: cluster
spec:
  defaultStream: debian-13
