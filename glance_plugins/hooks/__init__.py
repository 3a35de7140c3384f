"""Hook plugins."""
