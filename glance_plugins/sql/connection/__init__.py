"""The connection pool, transactions, and what differs between the databases."""
