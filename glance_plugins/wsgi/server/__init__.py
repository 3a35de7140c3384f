"""The glance-api process."""
