"""A regular package, so that an installed Kubernetes client library cannot shadow it."""
