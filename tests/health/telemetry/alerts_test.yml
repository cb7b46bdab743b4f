# For `promtool test rules`. "well" is healthy throughout, and must fire nothing.
rule_files: [../../../etc/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'shakedown_mode{node="well"}', values: 1x300}
      - {series: 'shakedown_metrics_timestamp_seconds{node="well"}', values: 0+60x300}
      - {series: 'shakedown_node_phase{node="well", phase="in_service"}', values: 1x300}
      - {series: 'shakedown_node_phase{node="well", phase="capped"}', values: 0x300}
      - {series: 'shakedown_node_phase{node="well", phase="needs_person"}', values: 0x300}
      - {series: 'shakedown_node_phase{node="well", phase="drain_pending"}', values: 1 0x300}
      - {series: 'shakedown_incident{node="well", state="suspected", fatal="false", injected="false"}', values: 1x300}
      - {series: 'shakedown_checks_stale{node="well"}', values: 0x300}
      - {series: 'shakedown_check_status{node="well", status="pass"}', values: 1x300}
      - {series: 'shakedown_configuration_error{node="well"}', values: 0x300}
      - {series: 'shakedown_kernel_log_readable{node="well"}', values: 1x300}
      - {series: 'shakedown_scheduler_error{node="well"}', values: 0x300}
      - {series: 'shakedown_notifications_pending{node="well"}', values: 0x300}

      - {series: 'shakedown_incident{node="broken", state="open", fatal="true", injected="false"}', values: 1x300}
      - {series: 'shakedown_node_phase{node="broken", phase="needs_person"}', values: 1x300}
      - {series: 'shakedown_outage_start_timestamp_seconds{node="broken"}', values: 0x300}
      - {series: 'shakedown_incident{node="drill", state="open", fatal="true", injected="true"}', values: 1x300}
      - {series: 'shakedown_node_phase{node="drill", phase="capped"}', values: 1x300}
      - {series: 'shakedown_mode{node="gone"}', values: 1x10}
      - {series: 'shakedown_metrics_timestamp_seconds{node="blind"}', values: 0x300}
      - {series: 'shakedown_checks_stale{node="blind"}', values: 1x300}
      - {series: 'shakedown_check_status{node="blind", status="error"}', values: 1x300}
      - {series: 'shakedown_configuration_error{node="blind"}', values: 1x300}
      - {series: 'shakedown_kernel_log_readable{node="blind"}', values: 0x300}
      - {series: 'shakedown_scheduler_error{node="blind"}', values: 1x300}
      - {series: 'shakedown_notifications_pending{node="blind"}', values: 2x300}
    promql_expr_test:
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="ShakedownHardwareFault", node="broken"}', value: 1}
          - {labels: '{alertname="ShakedownNeedsPerson", node="broken"}', value: 1}
          - {labels: '{alertname="ShakedownFault", node="drill"}', value: 1}
          - {labels: '{alertname="ShakedownConfigurationError", node="blind"}', value: 1}
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 250m
        exp_samples:
          - {labels: '{alertname="ShakedownHardwareFault", node="broken"}', value: 1}
          - {labels: '{alertname="ShakedownNeedsPerson", node="broken"}', value: 1}
          - {labels: '{alertname="ShakedownLongOutage", node="broken"}', value: 1}
          - {labels: '{alertname="ShakedownFault", node="drill"}', value: 1}
          - {labels: '{alertname="ShakedownFaultyNodeInService", node="drill"}', value: 1}
          - {labels: '{alertname="ShakedownMetricsGone", node="gone"}', value: 1}
          - {labels: '{alertname="ShakedownGuardSilent", node="blind"}', value: 1}
          - {labels: '{alertname="ShakedownChecksStale", node="blind"}', value: 1}
          - {labels: '{alertname="ShakedownCheckCannotTell", node="blind"}', value: 1}
          - {labels: '{alertname="ShakedownConfigurationError", node="blind"}', value: 1}
          - {labels: '{alertname="ShakedownKernelLogUnreadable", node="blind"}', value: 1}
          - {labels: '{alertname="ShakedownSchedulerError", node="blind"}', value: 1}
          - {labels: '{alertname="ShakedownNotificationsStuck", node="blind"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'shakedown_incident{node="n1", id="1", state="open", fault="f", injected="false"}', values: 1 1}
      - {series: 'shakedown_incident{node="n1", id="2", state="open", fault="f", injected="false"}', values: 1 1}
      - {series: 'shakedown_incident{node="n2", state="open", fault="f", injected="false"}', values: 1 1}
      - {series: 'shakedown_incident{node="n3", state="open", fault="f", injected="false"}', values: 1 1}
      - {series: 'shakedown_incident{node="n4", state="open", fault="f", injected="false"}', values: 1 1}
      - {series: 'shakedown_incident{node="n5", state="open", fault="f", injected="false"}', values: _ 1}
    alert_rule_test:
      - {alertname: ShakedownSameFaultOnManyNodes, eval_time: 0m}
      - alertname: ShakedownSameFaultOnManyNodes
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, fault: f}
            exp_annotations: {summary: "5 nodes have f: look for a common cause, such as a new driver"}
