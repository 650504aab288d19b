"""Bytes to flow batches or tables: one reader per format, recognised by content."""
