"""The `csi` store: each image on a block PersistentVolumeClaim of its own.

It has no public names. Nothing is imported here, so that the agent starts with the standard library alone.
"""
