"""Times the collection and its peers on the sandbox."""
