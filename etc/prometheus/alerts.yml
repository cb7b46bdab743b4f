# Alert rules for the node guard's metrics. Name this file under rule_files in prometheus.yml.
groups:
  - name: shakedown-faults
    rules:
      - alert: ShakedownHardwareFault
        expr: shakedown_incident{state="open", fatal="true", injected="false"}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} {{ $labels.part }}: {{ $labels.fault }}, remedy {{ $labels.remedy }}"
      - alert: ShakedownFault
        expr: shakedown_incident{state="open"} unless shakedown_incident{fatal="true", injected="false"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} {{ $labels.part }}: {{ $labels.fault }}, remedy {{ $labels.remedy }}"
      - alert: ShakedownFaultyNodeInService
        expr: shakedown_node_phase{phase=~"would_drain|drain_pending|capped"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} has a fault and still takes jobs ({{ $labels.phase }})"
      - alert: ShakedownNeedsPerson
        expr: shakedown_node_phase{phase="needs_person"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} stays drained until a person acts"
      - alert: ShakedownLongOutage
        expr: time() - shakedown_outage_start_timestamp_seconds > 4 * 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has been out of service for over 4 hours"
      - alert: ShakedownSameFaultOnManyNodes
        expr: count by (fault) (count by (fault, node) (shakedown_incident{state="open", injected="false"})) >= 5
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} nodes have {{ $labels.fault }}: look for a common cause, such as a new driver"

  # Silence from a guard that cannot see is not health.
  - name: shakedown-guard
    rules:
      - alert: ShakedownGuardSilent
        expr: time() - shakedown_metrics_timestamp_seconds > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: "The guard on {{ $labels.node }} has written no metrics for 15 minutes"
      - alert: ShakedownMetricsGone
        expr: max by (node) (last_over_time(shakedown_mode[1d])) unless on (node) shakedown_mode
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} no longer gives metrics"
      - alert: ShakedownChecksStale
        expr: shakedown_checks_stale == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has no recent check"
      - alert: ShakedownCheckCannotTell
        expr: shakedown_check_status{status="error"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.check }} on {{ $labels.node }} cannot tell, which is not a pass"
      - alert: ShakedownConfigurationError
        expr: shakedown_configuration_error == 1
        labels: {severity: critical}
        annotations:
          summary: "A mistake in the site's files has stopped the guard on {{ $labels.node }}"
      - alert: ShakedownKernelLogUnreadable
        expr: shakedown_kernel_log_readable == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Xids on {{ $labels.node }} are unknown"
      - alert: ShakedownSchedulerError
        expr: shakedown_scheduler_error == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The guard on {{ $labels.node }} cannot reach Slurm"
      - alert: ShakedownNotificationsStuck
        expr: shakedown_notifications_pending > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The notification {{ $labels.receiver }} on {{ $labels.node }} keeps failing"
