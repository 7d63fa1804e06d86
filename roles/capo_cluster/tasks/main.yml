---
- name: Check the definition and plan the work
  ansible.builtin.import_tasks: plan.yml

- name: Build what is missing
  ansible.builtin.include_tasks: build.yml
  when:
    - not ansible_check_mode
    - __capo_cluster_plan.plan | length > 0 or __capo_cluster_plan.leased

- name: Publish the result
  ansible.builtin.import_tasks: publish.yml

- name: Report the cluster
  ansible.builtin.import_tasks: report.yml
