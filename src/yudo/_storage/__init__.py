"""Files of plain values and arrays. Nothing here knows a model or a result."""
