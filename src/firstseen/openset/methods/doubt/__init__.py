"""The doubt gate."""
