"""The mathematics of each distribution."""
