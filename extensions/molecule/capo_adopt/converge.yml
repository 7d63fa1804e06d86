---
- name: Converge
  hosts: localhost
  gather_facts: false
  roles:
    - role: capo.infra.capo_adopt
      capo_adopt_dest: "{{ scratch }}/adopted.yml"
