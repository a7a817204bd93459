"""What each result's `plot` shows."""
