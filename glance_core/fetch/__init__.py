"""Downloading from a URL that a user gave. It knows nothing about images."""
