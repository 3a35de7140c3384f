"""The Images API v2: the route table, and one module of handlers for each resource."""
