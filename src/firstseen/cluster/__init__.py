"""Scans and studies on the workers of a Dask cluster."""
