"""Unknown rows to candidate kinds."""
