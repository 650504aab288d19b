"""The parts of the papers' methods that are public on their own."""
