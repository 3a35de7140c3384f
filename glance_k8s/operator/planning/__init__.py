"""From what is observed to what to do. Pure."""
