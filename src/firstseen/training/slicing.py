"""Fits a sliced normalizing flow to any array."""

from firstseen.openset.methods.density.slicing import Slicing, fit_flow

__all__ = ["Slicing", "fit_flow"]
