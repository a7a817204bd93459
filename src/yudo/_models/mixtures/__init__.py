"""Mixture models and their objectives."""
