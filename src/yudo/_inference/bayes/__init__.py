"""Approximating a posterior, and judging the approximation."""
