"""Pure functions that decide what to do from what is observed."""
