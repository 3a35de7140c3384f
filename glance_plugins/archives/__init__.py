"""Reading compressed data and archives in bounded memory. The inspector and the import steps share it."""
