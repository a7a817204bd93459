"""VAEs and diffusion models. Only `layout` may be imported without JAX."""
