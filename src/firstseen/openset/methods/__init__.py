"""One folder for each method. Its `score.py` needs only NumPy, and its `fit.py` trains it."""
