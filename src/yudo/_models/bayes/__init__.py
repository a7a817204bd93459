"""Models with priors, as log densities over unconstrained coordinates."""
