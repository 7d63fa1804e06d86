---
# Loads this folder into AWX. See docs/awx.md.
- name: Configure AWX for capo.infra
  hosts: localhost
  connection: local
  gather_facts: false
  vars:
    capo_awx_organization: Default
    capo_awx_scm_branch: main
    capo_awx_maintain_minutes: 2
    capo_awx_definition: "{{ playbook_dir }}/definition.yml"
  vars_files:
    - credential_types.yml
    - job_templates.yml
  tasks:
    - name: Check the inputs
      ansible.builtin.assert:
        that: capo_awx_scm_url is defined and capo_awx_image is defined
        fail_msg: Set capo_awx_scm_url to this repository's address, and capo_awx_image to the execution environment's.
        quiet: true

    - name: Add the credential types
      awx.awx.credential_type:
        name: "{{ item.name }}"
        description: "{{ item.description }}"
        kind: cloud
        inputs: "{{ item.inputs }}"
        injectors: "{{ item.injectors }}"
      loop: "{{ capo_awx_credential_types }}"
      loop_control:
        label: "{{ item.name }}"

    - name: Add the execution environment
      awx.awx.execution_environment:
        name: capo.infra
        organization: "{{ capo_awx_organization }}"
        image: "{{ capo_awx_image }}"

    - name: Add the project
      awx.awx.project:
        name: capo.infra
        organization: "{{ capo_awx_organization }}"
        scm_type: git
        scm_url: "{{ capo_awx_scm_url }}"
        scm_branch: "{{ capo_awx_scm_branch }}"
        default_environment: capo.infra
        wait: true

    - name: Add the inventory for surveys
      awx.awx.inventory:
        name: capo clusters
        organization: "{{ capo_awx_organization }}"
        variables: "{{ lookup('ansible.builtin.file', capo_awx_definition) | from_yaml }}"

    - name: Add localhost to it
      awx.awx.host:
        name: localhost
        inventory: capo clusters

    - name: Add the fleet's inventory
      awx.awx.inventory:
        name: capo fleet
        organization: "{{ capo_awx_organization }}"

    - name: Fill it from the project
      awx.awx.inventory_source:
        name: capo fleet
        organization: "{{ capo_awx_organization }}"
        inventory: capo fleet
        source: scm
        source_project: capo.infra
        source_path: awx/fleet.yml
        overwrite: true
        overwrite_vars: true
        update_on_launch: true

    - name: Add the machines' inventory
      awx.awx.inventory:
        name: capo machines
        organization: "{{ capo_awx_organization }}"
      when: capo_awx_inventory_credential is defined

    - name: Fill it from the cloud
      awx.awx.inventory_source:
        name: capo machines
        organization: "{{ capo_awx_organization }}"
        inventory: capo machines
        source: scm
        source_project: capo.infra
        source_path: awx/machines.capo.yml
        execution_environment: capo.infra
        credential: "{{ capo_awx_inventory_credential }}"
        overwrite: true
        overwrite_vars: true
        update_on_launch: true
      when: capo_awx_inventory_credential is defined

    - name: Add the job templates
      awx.awx.job_template:
        name: "{{ item.name }}"
        description: "{{ item.description }}"
        organization: "{{ capo_awx_organization }}"
        project: capo.infra
        playbook: "{{ item.playbook }}"
        inventory: "{{ item.inventory }}"
        job_slice_count: "{{ item.job_slice_count | default(1) }}"
        allow_simultaneous: true  # a cluster's lease keeps two jobs on it apart
        ask_credential_on_launch: true
        ask_job_type_on_launch: true
        ask_diff_mode_on_launch: true
        ask_limit_on_launch: "{{ item.inventory == 'capo fleet' }}"
        survey_enabled: "{{ item.survey | length > 0 }}"
        survey_spec: "{{ {'name': item.name, 'description': item.description, 'spec': item.survey} if item.survey else omit }}"
      loop: "{{ capo_awx_job_templates }}"
      loop_control:
        label: "{{ item.name }}"

    - name: Have the fleet looked after
      awx.awx.schedule:
        name: capo maintain
        organization: "{{ capo_awx_organization }}"
        unified_job_template: capo maintain
        rrule: DTSTART:20260101T000000Z RRULE:FREQ=MINUTELY;INTERVAL={{ capo_awx_maintain_minutes }}
        credentials: "{{ capo_awx_maintain_credentials }}"
      when: capo_awx_maintain_credentials is defined
