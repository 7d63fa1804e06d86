---
# The plan has decided all: which steps there are, their order, and the machines of each. A failure stops the run.
- name: "{{ __capo_cluster_stage.name }}"
  ansible.builtin.include_tasks: steps/{{ __capo_cluster_step.do }}.yml
  loop: "{{ __capo_cluster_stage.steps }}"
  loop_control:
    loop_var: __capo_cluster_step
    label: "{{ __capo_cluster_step.do }}"
  vars:
    __capo_cluster_machines: "{{ __capo_cluster_plan.cluster.machines | selectattr('name', 'in', __capo_cluster_step.machines) | list }}"
