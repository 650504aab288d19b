"""Flows to per-second summaries, and summaries to rows for the model."""
