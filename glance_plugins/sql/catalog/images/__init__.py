"""Reading, writing and searching image rows."""
