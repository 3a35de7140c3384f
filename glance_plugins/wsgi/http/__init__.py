"""HTTP without the Images API: routing, bodies, query strings and responses."""
