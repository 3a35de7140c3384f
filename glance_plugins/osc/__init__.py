"""The distribution glance-osc: commands for the `openstack` client. It speaks HTTP, and imports no server code."""
