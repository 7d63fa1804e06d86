---
capo_awx_credential_types:
  - name: OpenStack application credential
    description: Use it in place of the OpenStack credential, not beside it.
    inputs:
      fields:
        - {id: auth_url, type: string, label: Keystone URL}
        - {id: id, type: string, label: Application credential ID}
        - {id: secret, type: string, label: Application credential secret, secret: true}
        - {id: region, type: string, label: Region}
        - {id: interface, type: string, label: Interface, choices: [public, internal, admin], default: public}
        - {id: ca_cert, type: string, label: CA certificates (PEM), multiline: true}
      required: [auth_url, id, secret]
    injectors:
      file:
        template: !unsafe "{{ ca_cert | default('') }}"
      env:
        OS_AUTH_TYPE: v3applicationcredential
        OS_AUTH_URL: !unsafe "{{ auth_url }}"
        OS_APPLICATION_CREDENTIAL_ID: !unsafe "{{ id }}"
        OS_APPLICATION_CREDENTIAL_SECRET: !unsafe "{{ secret }}"
        OS_REGION_NAME: !unsafe "{{ region | default('') }}"
        OS_INTERFACE: !unsafe "{{ interface | default('public', true) }}"
        OS_CACERT: !unsafe "{{ tower.filename if ca_cert | default('') else '' }}"

  - name: Kubeconfig for capo.infra
    description: Lets a job drain the nodes that it removes or replaces.
    inputs:
      fields:
        - {id: kubeconfig, type: string, label: Kubeconfig, secret: true, multiline: true}
      required: [kubeconfig]
    injectors:
      file:
        template: !unsafe "{{ kubeconfig }}"
      extra_vars:
        capo_cluster_kubeconfig: !unsafe "{{ tower.filename }}"

  - name: Backup key for capo.infra
    description: Lets a restore or a rehearsal open the backups in a store.
    inputs:
      fields:
        - {id: identity, type: string, label: The private key of age, secret: true, multiline: true}
      required: [identity]
    injectors:
      file:
        template: !unsafe "{{ identity }}"
      extra_vars:
        capo_cluster_backup_identity_file: !unsafe "{{ tower.filename }}"
