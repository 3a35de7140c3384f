"""Pure functions from a Glance to its Kubernetes objects. A value that cannot be rendered raises `Invalid`."""
