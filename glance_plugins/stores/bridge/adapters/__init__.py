"""One adapter for each glance_store driver, adding what the store port promises and the driver lacks."""
