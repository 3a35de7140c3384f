"""Images: their records and their data. `api.py` has the public methods, and each use case has a file."""
