"""Locations: pointing an image at data that a store already holds, and removing one copy."""
