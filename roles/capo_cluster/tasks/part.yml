---
# For the roles capo_pool and capo_bastion, which each keep one part of the definition.
- name: Check the definition and plan the work
  ansible.builtin.import_tasks: plan.yml

- name: Carry out the plan
  ansible.builtin.include_tasks: stages.yml
  when:
    - not ansible_check_mode
    - __capo_cluster_plan.plan | length > 0

- name: Publish the result
  ansible.builtin.import_tasks: publish.yml
