"""One function for each use. The command line, the console and Python all call these."""
