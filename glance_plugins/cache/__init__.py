"""A node's copy of image data on local disk, and the routes that manage it."""
