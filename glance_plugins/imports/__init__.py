"""Import methods and import steps."""
