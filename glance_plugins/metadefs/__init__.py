"""Metadata definitions: a catalog of the properties and tags that images and other resources can carry."""
