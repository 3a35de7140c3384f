"""The rules of an image service, as frozen values and pure functions. Private: import from `glance_core`."""
