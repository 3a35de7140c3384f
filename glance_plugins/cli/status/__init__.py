"""glance-status and its checks."""
