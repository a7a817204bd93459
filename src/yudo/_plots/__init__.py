"""Drawing with Matplotlib. It takes plain values, and knows no model or result."""
