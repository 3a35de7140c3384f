"""The built-in sources of image families: each reads one kind of upstream, and says what its newest build is."""
