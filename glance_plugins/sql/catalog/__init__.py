"""The repository: images, members, tasks and leases as rows."""
