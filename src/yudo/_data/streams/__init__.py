"""Rows that are read a part at a time, from files or on a cluster."""
