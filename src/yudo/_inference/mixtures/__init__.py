"""Fitting mixtures by EM."""
