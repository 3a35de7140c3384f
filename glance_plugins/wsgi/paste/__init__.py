"""Glance's paste file. Nothing that it names is loaded: the service has a pipeline of its own, and follows it."""
