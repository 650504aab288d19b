"""Rows to verdicts: the detector, its calibration, discovery, lessons and the model file."""
