"""Store repair: comparing the catalog with the stores, and moving data between them. Only `service.py` imports it."""
