"""What a service is made of: its config, its plugins, its stores, leases and threads. `assembly.py` builds it."""
