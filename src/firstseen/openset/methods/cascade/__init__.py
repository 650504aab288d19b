"""The cascade of a family network and class networks."""
