"""The stage-wise framework's classifier and its incremental update."""
