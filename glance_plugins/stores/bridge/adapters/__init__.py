"""What the store port promises and a driver does not, made up for driver by driver."""
