"""Class-specific hierarchical autoencoders."""
