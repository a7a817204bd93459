"""Families that average other families, and their components."""
