# Keeps machine-config-daemon's pod off the nodes that have the label mcagent/managed. See docs/openshift.md.
#
#   oc -n openshift-machine-config-operator patch daemonset machine-config-daemon --type=merge --patch-file=FILE
#
# The operator puts back the fields that its own manifest sets, and that has no affinity.
spec:
  template:
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: mcagent/managed, operator: DoesNotExist}
