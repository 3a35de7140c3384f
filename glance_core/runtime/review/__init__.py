"""Finding what a config says in vain, for start-up and for `glance-status upgrade check`."""
