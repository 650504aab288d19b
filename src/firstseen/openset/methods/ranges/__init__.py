"""Range gates."""
