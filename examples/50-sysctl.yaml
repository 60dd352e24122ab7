# A kernel setting, and a rule that applies such files with a restart instead of a reboot.
# For a source of your own: printf 'data:;base64,'; base64 -w0 FILE
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-sysctl
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /etc/sysctl.d/50-map-count.conf
          mode: 0644
          contents:
            source: data:,vm.max_map_count=262144%0A
---
# There is one of these for all configs, so add further rules here.
apiVersion: operator.openshift.io/v1
kind: MachineConfiguration
metadata:
  name: cluster
spec:
  nodeDisruptionPolicy:
    files:
      - path: /etc/sysctl.d
        actions:
          - type: Restart
            restart:
              serviceName: systemd-sysctl.service
