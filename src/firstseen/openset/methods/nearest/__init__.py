"""The gate on the distance to the nearest training row."""
