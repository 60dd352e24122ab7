# SSH keys for an account that exists; put your own key in. Changing keys costs no reboot.
# Outside CoreOS, sshd does not look for them in authorized_keys.d and needs the file below, which costs one.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-keys
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    passwd:
      users:
        - name: root
          sshAuthorizedKeys:
            - ssh-ed25519 AAAA-YOUR-PUBLIC-KEY admin@example.com
    storage:
      files:
        - path: /etc/ssh/sshd_config.d/50-mcagent.conf
          mode: 0644
          contents:
            source: data:,AuthorizedKeysFile%20.ssh/authorized_keys%20.ssh/authorized_keys.d/ignition%0A
