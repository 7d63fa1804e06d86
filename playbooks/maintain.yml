---
- name: Look after the cluster
  # A fleet has one inventory host for each cluster. All work happens on the controller.
  # A slice of a fleet may be empty, and then there is nothing to do.
  hosts: >-
    {{ 'capo_fleet' if groups.get('capo_fleet') or ('capo_fleet' in groups and not groups.all and capo_cluster_name is undefined)
       else 'localhost' }}
  gather_facts: false
  tasks:
    # Facts of this host, since variables of the play would also hold for the hosts that a hook delegates to.
    - name: Work on the controller, with Ansible's own Python
      ansible.builtin.set_fact:
        ansible_connection: local
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
        __capo_interpreter: "{{ ansible_python_interpreter | default(lookup('ansible.builtin.config', 'INTERPRETER_PYTHON')) }}"

    - name: Look after the cluster
      ansible.builtin.import_role:
        name: capo.infra.capo_cluster
        rolespec_validate: false  # the plan checks every variable
        tasks_from: maintain
