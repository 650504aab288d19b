"""The one policy that decides which windows are attacks, and the built-in model."""
