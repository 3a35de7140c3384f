"""From a Glance to the objects that it stands for. Pure; a value that cannot be rendered raises `Invalid`."""
