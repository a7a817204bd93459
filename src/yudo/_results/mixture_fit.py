"""The result of fitting a `Mixture`."""

from typing import Any

from yudo._data.columns import as_numbers
from yudo._models.labels import encode
from yudo._models.mixtures.model import Mixture
from yudo._numerics.arrays import Array, quiet
from yudo._results.fit import Fit


class MixtureFit(Fit):
    _kind = "mixture"

    @property
    def elbo(self) -> float:
        """The bound that EM raises. With the responsibilities as q it touches the log-likelihood."""
        return self.loglik

    @quiet
    def responsibilities(self, y: Any, data: Any = None) -> Array:
        """For each row, the probability that it came from each component."""
        rows = self._read(y, data)
        mixture = self._for(rows)
        assert isinstance(mixture, Mixture)
        lower = encode(mixture._family, rows.y) if rows.upper is None else as_numbers(rows.y, rows.name)
        return mixture._responsibilities(lower, rows.upper)
