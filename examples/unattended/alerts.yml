---
# Prometheus's rules for the metrics that the playbook maintain writes. See docs/unattended.md.
groups:
  - name: capo.infra
    rules:
      - alert: CapoNoPass
        expr: time() - capo_last_pass_timestamp_seconds > 3600 or absent(capo_last_pass_timestamp_seconds)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Nothing looks after the cluster {{ $labels.cluster }}."
      - alert: CapoPassFails
        expr: capo_last_pass_success == 0
        for: 20m
        labels: {severity: critical}
        annotations:
          summary: "The passes on {{ $labels.cluster }} fail. The last one's output says why."
      - alert: CapoSickMachines
        expr: capo_sick_machines > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} machines of the pool {{ $labels.pool }} in {{ $labels.cluster }} stay sick."
      - alert: CapoEtcdNearlyFull
        expr: capo_etcd_size_bytes / capo_etcd_quota_bytes > 0.8
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The etcd of {{ $labels.cluster }} has used over 80% of its quota."
      - alert: CapoBackupOverdue
        expr: time() - capo_last_backup_timestamp_seconds > 1.5 * capo_backup_interval_seconds
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }} has no recent backup."
      - alert: CapoCertificatesEnd
        expr: capo_certificate_days_left < 30
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} certificate of {{ $labels.cluster }} ends in {{ $value }} days."
