"""Recognising files, and unpacking them in bounded memory. The inspector and the import steps share it."""
