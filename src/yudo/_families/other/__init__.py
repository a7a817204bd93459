"""Families on proportions and vectors."""
