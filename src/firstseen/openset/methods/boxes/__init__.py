"""Boxes of wholly random trees."""
