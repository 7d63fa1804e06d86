---
minor_changes:
  - from_capo - a control plane of any provider that names a machine template becomes a pool.
  - >-
    from_capo - a KubeadmControlPlane also gives ``capo_cluster_kubernetes``. That needs SSH, so a bastion is added
    where the file has none. Warnings name what else is lacking. Remove the variable to build only the machines.
  - >-
    convert - for a ClusterClass or a Shoot, the error gives the command that exports the right objects. The export of a
    cluster with a topology converts as it is.
bugfixes:
  - convert - a value that the cluster role would refuse is refused with its line and path, or left out with a warning.
  - convert - references to the network, subnet, router and security groups of the old cluster lead to the new cluster's.
  - convert - placeholders, repeats and malformed fields in objects that are not converted no longer cause a refusal.
  - from_capo - the easystack fork's ``disableFloatingIP`` takes the floating IP from the bastion, and not from the API.
  - from_capo - ``controlPlaneAvailabilityZones`` holds even with ``controlPlaneOmitAvailabilityZone``, as in CAPO.
  - from_capo - a bastion's user data that is gzip in base64 is unpacked.
  - from_kops - of several existing subnets one is kept, and subnets that kOps made in an existing network are not used.
  - from_kops - ``loadbalancer.provider`` no longer sets the API's provider, since kOps uses it only for Services.
  - from_kops - a root volume no longer gets the default sizes and the type that kOps uses only on other clouds.
