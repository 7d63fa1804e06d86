---
minor_changes:
  - >-
    roles - all faults in ``kubeadm_config`` are named at once, before any write. It takes numbers and booleans as text,
    flags as ``--name=value``, and the format v1beta3.
  - roles - a control-plane flavor that kubeadm would refuse is refused in the plan.
breaking_changes:
  - >-
    roles - ``kubeadm_config`` refuses unknown keys, ``localAPIEndpoint``, ``bootstrapTokens``, ``certificateKey``, and one
    machine's own name or address, which every node would get. Correct or delete what the message names.
