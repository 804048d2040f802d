# Example Prometheus rules. They assume that the workers are scraped as the job "stagger".
#
# Every worker reports every open rollout, so those series are combined with max. Counters are each worker's own.
groups:
  - name: stagger
    rules:
      - alert: StaggerRolloutHalted
        expr: max by (task_queue, rollout) (stagger_rollout_state{state="Halted"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Rollout {{ $labels.rollout }} has halted, and keeps its locks until it is resumed, rolled back or aborted."
          runbook: docs/runbook.md#a-rollout-has-halted

      - alert: StaggerRolloutRollingBack
        expr: max by (task_queue, rollout) (stagger_rollout_state{state="RollingBack"})
        labels: {severity: warning}
        annotations:
          summary: "Rollout {{ $labels.rollout }} is being rolled back."
          runbook: docs/runbook.md#a-rollout-has-halted

      - alert: StaggerRolloutForgotten
        expr: max by (task_queue, rollout) (stagger_rollout_state{state=~"Waiting|Pausing|Paused"})
        for: 24h
        labels: {severity: warning}
        annotations:
          summary: "Rollout {{ $labels.rollout }} has been waiting or paused for a day."
          runbook: docs/runbook.md#a-rollout-does-not-move

      # Copy this rule for each task queue, those of single clusters too.
      - alert: StaggerNoWorker
        expr: absent(stagger_temporal_up{job="stagger", task_queue="stagger"}) or max by (task_queue) (stagger_temporal_up{job="stagger"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker on {{ $labels.task_queue }} is in touch with Temporal. Its rollouts stand still, and can't be rolled back."
          runbook: docs/runbook.md#no-worker-answers

      - alert: StaggerWorkflowTasksFailing
        expr: sum by (task_queue, failure_reason) (rate(temporal_workflow_task_execution_failed_total{job="stagger"}[15m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Workers on {{ $labels.task_queue }} can't run a rollout's workflow: {{ $labels.failure_reason }}."
          runbook: docs/runbook.md#a-rollout-is-stuck-after-an-upgrade
