---
# The one road for building, scaling and rolling. The other entry points and roles only set what is planned and shown.
- name: Check the definition and plan the work
  ansible.builtin.import_tasks: plan.yml

- name: List what a real run would do
  ansible.builtin.debug:
    msg: "{{ ([] if ansible_diff_mode else __capo_cluster_plan.plan_lines) + __capo_cluster_plan.stage_lines }}"
  when: ansible_check_mode and __capo_cluster_plan.writes

- name: Carry out the plan
  ansible.builtin.include_tasks: stages.yml
  when:
    - not ansible_check_mode
    - __capo_cluster_plan.stages | length > 0 or __capo_cluster_plan.leased

- name: Report the cluster
  ansible.builtin.import_tasks: report.yml
