"""Tests on real Kubernetes clusters, which the collection installs on real guests. They run one at a time."""
