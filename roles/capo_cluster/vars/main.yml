---
# Drains and hooks can outlast a lease.
__capo_cluster_has_gate: "{{ lookup('capo.infra.arguments', 'hooks') | length > 0 or 'kubeconfig' in lookup('capo.infra.arguments', 'kube_node') }}"
