"""The commands `openstack image family`."""
