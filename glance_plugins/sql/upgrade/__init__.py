"""Creating and upgrading the schema, in the phases expand, migrate and contract."""
