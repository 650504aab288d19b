"""What each target and sensor usually looks like."""
