"""Reading an option's value as the person who typed it meant it, before its oslo.config type checks it."""
