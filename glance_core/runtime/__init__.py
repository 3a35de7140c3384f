"""The machinery under the services: config, plugin discovery, stores, hooks and the data stream. Private."""
