"""Random forests, and the gates on their votes."""
