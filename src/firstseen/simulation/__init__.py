"""Scenarios of healthy and attack traffic, in memory or in files. Nothing is ever sent."""
