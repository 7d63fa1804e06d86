---
# For a repository that holds cluster.yml. Give it a pipeline schedule, and see docs/unattended.md for its variables.
maintain:
  image: registry.example.org/capo-ee  # the execution environment, with the collection installed
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  resource_group: maintain
  timeout: 2h
  script:
    - chmod 600 "$SSH_KEY_FILE"
    - >-
      ansible-playbook capo.infra.maintain -e @cluster.yml --private-key "$SSH_KEY_FILE"
      -e capo_cluster_report_path=report.json
  artifacts:
    when: always
    paths: [report.json]
    expire_in: 1 week
