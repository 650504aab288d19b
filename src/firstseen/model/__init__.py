"""Rows to verdicts, on plain arrays. Nothing here imports JAX."""
