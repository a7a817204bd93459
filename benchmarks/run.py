"""Time yudo beside its peers: `python benchmarks/run.py [SECTION ...]`."""

import sys

import deep
import families
import features
import latent
import models
import posteriors
import streams

SECTIONS = {
    section.__name__: section
    for module in (families, models, latent, posteriors, deep, streams, features)
    for section in module.SECTIONS
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"No such section: {', '.join(unknown)}. There are: {', '.join(SECTIONS)}.")
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
