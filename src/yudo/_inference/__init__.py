"""Maximising objectives, and measuring the uncertainty of a maximum."""
