"""The database of incidents, unknown rows, lessons and model versions."""
