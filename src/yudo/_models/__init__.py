"""Families with their slots filled, and the objectives that they make with data."""
