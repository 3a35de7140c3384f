"""The built-in middleware. `pipeline.py` gives its order."""
