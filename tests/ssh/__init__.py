"""Tests over real sshd processes, in namespaces of their own."""
