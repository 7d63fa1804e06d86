---
- name: Restore the cluster from a backup
  # A fleet has one inventory host for each cluster. All work happens on the controller.
  hosts: "{{ 'capo_fleet' if groups.get('capo_fleet') else 'localhost' }}"
  gather_facts: false
  tasks:
    # Facts of this host, since variables of the play would also hold for the hosts that a hook delegates to.
    - name: Work on the controller, with Ansible's own Python
      ansible.builtin.set_fact:
        ansible_connection: local
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
        __capo_interpreter: "{{ ansible_python_interpreter | default(lookup('ansible.builtin.config', 'INTERPRETER_PYTHON')) }}"

    - name: Restore the cluster from a backup
      ansible.builtin.import_role:
        name: capo.infra.capo_cluster
        tasks_from: restore

    - name: Give later plays their own Python back
      ansible.builtin.set_fact:
        ansible_python_interpreter: "{{ __capo_interpreter }}"
      when: __capo_interpreter != ansible_playbook_python
