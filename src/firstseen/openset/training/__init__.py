"""Fitting and updating models."""
