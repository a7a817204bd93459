"""Families on whole numbers and labels."""
