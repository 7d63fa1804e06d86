---
# What a job needs besides the collection, which comes from the AWX project. See docs/awx.md.
version: 3
images:
  base_image:
    name: quay.io/centos/centos:stream9
dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core>=2.18
  ansible_runner:
    package_pip: ansible-runner
  python: meta/ee-requirements.txt
  system:
    - openssh-clients [platform:rpm]
additional_build_steps:
  append_final:
    # For add-ons that are Helm charts.
    - ARG HELM=https://get.helm.sh/helm-v4.2.0-linux-amd64.tar.gz
    - RUN curl -fsSL "$HELM" | tar -xzC /usr/local/bin --strip-components=1 linux-amd64/helm
    # For backups in a store.
    - RUN dnf install -y epel-release && dnf install -y age rclone && dnf clean all
    # For draining the nodes of a Kubernetes that the collection did not install.
    # Keep it within one minor version of those clusters.
    - ARG KUBECTL=https://dl.k8s.io/release/v1.33.0/bin/linux/amd64/kubectl
    - RUN curl -fsSL -o /usr/local/bin/kubectl "$KUBECTL" && chmod 755 /usr/local/bin/kubectl
