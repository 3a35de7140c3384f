"""The use cases. Policy, quotas and hiding live here, once, for every frontend. Private."""
