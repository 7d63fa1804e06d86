---
# Kubernetes on the sandbox's guests, which have no route out and run in user namespaces. See docs/sandbox.md.
capo_cluster_kubernetes:
  version: 1.34.3
  download_url: http://mirror.lab.test/release
  image_repository: registry.lab.test
  metrics: false  # the registry has no image of it
  network_policy: false  # nor of this, and the guests' kernel lacks what it needs
  ignore_preflight_errors:
    - SystemVerification  # a guest may be unable to read the kernel's configuration
    - NumCPU  # kubeadm counts this machine's, whatever the flavor says
  kubeadm_config:
    - kind: ClusterConfiguration
      etcd: {local: {imageTag: 3.5.16-0}}  # the newest that Debian packages
    - kind: KubeletConfiguration
      featureGates: {KubeletInUserNamespace: true}
      failSwapOn: false  # the guests see this machine's swap, and its disk
      evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
      imageGCHighThresholdPercent: 100
    - kind: KubeProxyConfiguration
      mode: nftables  # the image holds no iptables
      conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}  # these are the kernel's own
