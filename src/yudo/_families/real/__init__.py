"""Families on the real line and the circle."""
