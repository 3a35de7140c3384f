"""One function for each route: parse, make one call, serialise."""
