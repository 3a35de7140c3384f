"""Imports: bringing data to an image in the background. `api.py` has the public methods."""
