# A file and a unit. Try it on an empty directory:
#   mkdir host && mcagent --once --diff --root host --from examples/50-chrony.yaml
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-chrony
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /etc/chrony.conf
          mode: 0644
          contents:
            source: data:,pool%20time.example.com%20iburst%0A
    systemd:
      units:
        - name: chronyd.service
          enabled: true
