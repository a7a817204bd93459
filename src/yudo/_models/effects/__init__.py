"""Random effects: their terms, and the integrals over them."""
