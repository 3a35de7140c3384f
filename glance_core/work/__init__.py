"""The steps that several features share. Each is a function that takes a `Call`."""
