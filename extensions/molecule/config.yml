---
# Shared by the scenarios. With the sandbox up: molecule test --scenario-name capo_pool
prerun: false  # it would install the collection in your home
ansible:
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/.work/collections
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/extensions/molecule/inventory.yml
  playbooks:
    create: ../common/create.yml
    destroy: ../common/destroy.yml
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
