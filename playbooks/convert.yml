---
# Writes the definition of a new cluster from a CAPO, Gardener or kOps file. See docs/importing.md.
- name: Convert a CAPO, Gardener or kOps file
  hosts: localhost
  connection: local
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    # A module would look for a relative path beside this playbook, not where the user is.
    _capo_convert_source: "{{ capo_convert_source | string | expanduser | realpath }}"
    _capo_convert_dest: "{{ capo_convert_dest | string | expanduser | realpath }}"
  tasks:
    - name: Check the inputs
      ansible.builtin.assert:
        that:
          - not lookup('capo.infra.arguments', 'names')
          - capo_convert_source | default('', true) | string | length > 0
          - capo_convert_dest | default('', true) | string | length > 0
          - _capo_convert_source != _capo_convert_dest
          - _capo_convert_dest is not directory
        fail_msg: Set capo_convert_source to the file to read, and capo_convert_dest to another file, to write.
        quiet: true

    - name: Look at the source
      ansible.builtin.stat:
        path: "{{ _capo_convert_source }}"
        get_checksum: false
        get_mime: false
        get_attributes: false
      register: _capo_convert_file

    - name: Check the source
      ansible.builtin.assert:
        that:
          - _capo_convert_file.stat.isreg | default(false)
          - _capo_convert_file.stat.readable
          - _capo_convert_file.stat.size <= 4 * 1024 * 1024
        fail_msg: "{{ _capo_convert_source }} must be a readable file of 4 MiB at most."
        quiet: true

    - name: Check the destination
      ansible.builtin.assert:
        that: >-
          _capo_convert_dest is not file
          or lookup('ansible.builtin.file', _capo_convert_dest) is match('(---\s+# Converted from .* by capo.infra.convert|$)')
        fail_msg: "{{ _capo_convert_dest }} was not written by capo.infra.convert, and would be lost. Name another file."
        quiet: true

    # Not the file lookup, which wants UTF-8: PowerShell saves kubectl's output as UTF-16.
    - name: Read the source
      ansible.builtin.slurp:
        src: "{{ _capo_convert_source }}"
      register: _capo_convert_read
      no_log: true # it may hold Secrets

    - name: Write the variables file
      ansible.builtin.copy:
        content: "{{ _capo_convert_read.content | b64decode | capo.infra.to_variables_file(capo_convert_vars | default(none)) }}"
        dest: "{{ _capo_convert_dest }}"
        mode: "0600" # user data may hold secrets
        backup: true

    - name: Say what comes next
      ansible.builtin.debug:
        msg: >-
          {{ _capo_convert_dest }} defines a new cluster and adopts nothing.
          Read the warnings at its top, then run:
          ansible-playbook capo.infra.cluster -e @{{ _capo_convert_dest | quote }}
