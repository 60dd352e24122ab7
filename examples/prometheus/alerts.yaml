# For rule_files in prometheus.yml, or for the spec of a PrometheusRule. The hosts need metrics-address.
groups:
  - name: mcagent
    rules:
      - alert: McagentDegraded
        # Without the reason, so that a problem whose words change still counts as one.
        expr: count without (reason) (mcd_state{state=~"Degraded|Unreconcilable"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is {{ $labels.state }}; `mcagent status` names the cure."

      - alert: McagentUpdateRolledBack
        expr: increase(mcagent_rollbacks_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has taken an update back; `mcagent history` says why."

      - alert: McagentLongOutage
        expr: mcagent_current_outage_seconds > 1800
        labels:
          severity: critical
        annotations:
          summary: "An update has had {{ $labels.instance }} out of service for half an hour."

      - alert: McagentDown
        # Whatever the job is called: a target that was an agent within the last day.
        expr: up == 0 and on (job, instance) last_over_time(mcagent_updates_total[1d])
        for: 30m
        labels:
          severity: critical
        annotations:
          summary: "The agent on {{ $labels.instance }} has not answered for half an hour."

      - alert: McagentUpdateStuck
        # With reboot=no, an update stays in commit or activate until you reboot; leave those two out.
        expr: mcagent_phase{phase=~"prepare|commit|activate|verify|revert"} == 1
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: "The update of {{ $labels.instance }} has been in its {{ $labels.phase }} phase for two hours."

      - alert: McagentUpdateWaiting
        # Longer than from one weekly reboot window to the next.
        expr: mcagent_phase{phase="wait"} == 1
        for: 8d
        labels:
          severity: info
        annotations:
          summary: "An update of {{ $labels.instance }} has waited for eight days; `mcagent status` says for what."
