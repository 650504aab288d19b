"""Verdicts on cohorts to incidents, with reasons and filters."""
