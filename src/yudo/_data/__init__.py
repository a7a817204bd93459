"""Observations: reading, checking, chunking and summarising them."""
