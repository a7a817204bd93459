"""`yudo.load`."""

import importlib
import math
import os
from typing import Any

from yudo._api.fit import fit
from yudo._errors import DataError
from yudo._numerics.arrays import quiet
from yudo._results.fit import Fit
from yudo._storage.archive import FilePath, read_archive

#: Each kind's module in `_results`, and its class. Deep models are imported only if they are met.
_KINDS = {
    "fit": ("fit", "Fit"),
    "mixture": ("mixture_fit", "MixtureFit"),
    "mixed": ("mixed_fit", "MixedFit"),
    "latent": ("latent_fit", "LatentFit"),
    "vae": ("deep_fit", "VAEFit"),
    "diffusion": ("deep_fit", "DiffusionFit"),
    "exact posterior": ("posterior", "ExactPosterior"),
    "posterior": ("posterior", "SampledPosterior"),
}


@quiet
def load(path: FilePath, function: Any = None, *, y: Any = None, data: Any = None, weights: Any = None) -> Any:
    """The fit or posterior that `save` wrote. Loading runs no code from the file.

    Args:
        function: For a `Custom` or `Latent` model, its function. For one with `extra=`, a VAE with your own modules
            or a NumPyro model, the model itself.
        y, data, weights: The fitted rows again, for what needs them: new intervals, tests, and plots of the data.

    Raises:
        DataError: The file is damaged, is from a later version, or is not of these rows.
    """
    from yudo._storage.values import Reader

    document, arrays = read_archive(path)
    if document.get("kind") == "checkpoint":
        raise DataError(f"{os.fspath(path)} is a checkpoint. Fit the model again to finish it, and save the result.")
    try:
        module, name = _KINDS[document["kind"]]
        kind = getattr(importlib.import_module(f"yudo._results.{module}"), name)
        result = kind._loaded(Reader(arrays, function)(document), function)
        # Printing touches most of what was read.
        result._report(), repr(result)
    except (DataError, ImportError):
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, RuntimeError, AssertionError) as error:
        raise DataError(f"{os.fspath(path)} is damaged: {error}.") from error
    if y is data is weights is None:
        return result
    if not (isinstance(result, Fit) and result._has_aic):
        raise ValueError("Only a fit by maximum likelihood takes its rows again. Pass new rows to its methods instead.")
    if y is None:
        raise ValueError("load needs y along with data= and weights=.")
    again = fit(result.model, y, data=data, weights=weights, missing="drop", **result._options)
    slack = 1e-4 + 5 * result.loglik_se + 1e-12 * abs(result.loglik)
    if not (math.isclose(again.n_obs, result.n_obs) and abs(again.loglik - result.loglik) <= slack):
        raise DataError(
            f"These are not the rows that were fitted: {again.n_obs:,} of them give a log-likelihood of "
            f"{again.loglik:,.4f}, where {result.n_obs:,} gave {result.loglik:,.4f}."
        )
    return again
