"""The papers' protocols, comparisons and baselines."""
