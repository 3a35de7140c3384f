"""The built-in store types."""

OBJECT_NAME = {"type": "string", "maxLength": 253, "pattern": r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?\Z"}
