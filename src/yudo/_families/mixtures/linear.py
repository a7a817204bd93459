"""Mixtures whose log densities are linear in a few statistics of a row, so that an EM sweep is two matrix products.

A table of *moments* holds each component's share of the mean of each statistic; a table of *slopes* holds the
coefficients of those statistics in log(weight × density). Both have shape (…, components, statistics), and the first
statistic is 1. The maps between them must accept complex numbers, which is how they are differentiated.
"""

import numpy as np
from scipy import special

from yudo._families.discrete.bernoulli import Bernoulli
from yudo._families.discrete.poisson import Poisson
from yudo._families.mixtures.columns import Independent, Items
from yudo._families.mixtures.mixture import Mixture
from yudo._families.other.multivariate_normal import MultivariateNormal
from yudo._families.real.normal import Normal
from yudo._numerics.arrays import Array, Numbers, Params
from yudo._numerics.links import CHOLESKY
from yudo._numerics.points import Points
from yudo._numerics.special import LOG_2PI


class Layout:
    #: The number of statistics.
    size: int
    #: Whether every moment must be positive, so that a maximum may have some at zero.
    is_positive = False
    #: The precision that is enough to race starts in.
    rough_type: type = np.float64

    def __init__(self, family: Mixture, points: Points) -> None:
        self._family, self._is_vector = family, points.y.ndim > 1

    def statistics(self, y: Array) -> Array:
        """One row for each statistic, one column for each row of y."""
        raise NotImplementedError

    def table(self, y: Array) -> Array:
        """What `times` and `sums` need of some rows; as a rule, their statistics."""
        return self.statistics(y)

    def times(self, slopes: Array, table: Array) -> Array:
        """slopes @ statistics."""
        return np.asarray((slopes.reshape(-1, self.size) @ table).reshape(*slopes.shape[:-1], -1))

    def sums(self, shares: Array, table: Array) -> Array:
        """shares @ statisticsᵀ."""
        return np.asarray((shares.reshape(-1, table.shape[1]) @ table.T).reshape(*shares.shape[:-1], -1))

    def constant(self, y: Array) -> Numbers:
        """The part of each row's log density that no parameter touches."""
        return 0.0

    def slopes(self, moments: Array) -> Array:
        """The M step. NaN for a table that describes no mixture."""
        raise NotImplementedError

    def to_params(self, moments: Array) -> Params:
        raise NotImplementedError

    def from_params(self, params: Params) -> Array:
        raise NotImplementedError

    def covariances(self, moments: Array) -> Array | None:
        """Each component's covariance, if it can collapse."""
        return None

    def _gather(self, params: Params, name: str, ndim: int) -> Array:
        """One parameter of all components, stacked ahead of its `ndim` own axes."""
        values = [params[self._family.key(j, name)] for j in range(len(self._family.components))]
        return np.stack(values, axis=-1 - ndim)

    def _scatter(self, name: str, values: Array) -> Params:
        return {self._family.key(j, name): value for j, value in enumerate(values)}

    def _columns(self, params: Params, name: str) -> Array:
        return self._gather(params, name, 1) if self._is_vector else self._gather(params, name, 0)[..., None]

    def _from_columns(self, name: str, values: Array) -> Params:
        return self._scatter(name, values if self._is_vector else values[:, 0])


def _with_ones(rows: int, columns: int) -> Array:
    table = np.empty((rows, columns))
    table[0] = 1
    return table


def _table(weights: Array, *means: Array) -> Array:
    return np.asarray(weights[..., None] * np.concatenate([np.ones_like(weights)[..., None], *means], axis=-1))


class Gaussians(Layout):
    """Normal components with covariance matrices, on data that are whitened so that squares do not cancel."""

    def __init__(self, family: Mixture, points: Points) -> None:
        super().__init__(family, points)
        whole = MultivariateNormal().closed_form(points, {})
        if not CHOLESKY.holds(whole["cov"]):
            raise np.linalg.LinAlgError
        self._centre, self._root = whole["mean"], np.linalg.cholesky(whole["cov"])
        self._whitener, self._d = np.linalg.inv(self._root), len(self._root)
        self._pairs = np.tril_indices(self._d)
        self._places = np.zeros((self._d, self._d), int)
        self._places[self._pairs] = self._places.T[self._pairs] = np.arange(len(self._pairs[0]))
        self.size = 1 + self._d + len(self._pairs[0])

    def statistics(self, y: Array) -> Array:
        table, row = _with_ones(self.size, len(y)), 1 + self._d
        x = np.matmul(self._whitener, (y - self._centre).T, out=table[1:row])
        for i in range(self._d):
            np.multiply(x[: i + 1], x[i], out=table[row : row + i + 1])
            row += i + 1
        return table

    def constant(self, y: Array) -> Numbers:
        return -np.log(np.diag(self._root)).sum() - self._d * LOG_2PI / 2

    def _unpack(self, moments: Array) -> tuple[Array, Array, Array]:
        weights = moments[..., 0]
        means = moments[..., 1 : 1 + self._d] / weights[..., None]
        squares = moments[..., 1 + self._d + self._places] / weights[..., None, None]
        covs = squares - means[..., None] * means[..., None, :]
        if self._family.shared:
            pooled = np.sum(covs * weights[..., None, None], axis=-3) / weights.sum(axis=-1)[..., None, None]
            covs = np.broadcast_to(pooled[..., None, :, :], covs.shape)
        return weights, means, covs

    def covariances(self, moments: Array) -> Array:
        return self._unpack(moments)[2]

    def slopes(self, moments: Array) -> Array:
        weights, means, covs = self._unpack(moments)
        is_proper = _is_positive_definite(covs.real) & (weights.real > 0)
        covs = np.where(is_proper[..., None, None], covs, np.eye(self._d))
        precisions, (phase, log_size) = np.linalg.inv(covs), np.linalg.slogdet(covs)
        linear = (precisions @ means[..., None])[..., 0]
        level = np.log(weights) - (log_size + np.log(phase) + np.sum(linear * means, axis=-1)) / 2
        quadratic = precisions[..., *self._pairs] * np.where(self._pairs[0] == self._pairs[1], -0.5, -1.0)
        return np.concatenate([np.where(is_proper, level, np.nan)[..., None], linear, quadratic], axis=-1)

    def to_params(self, moments: Array) -> Params:
        weights, means, covs = self._unpack(moments)
        covs = self._root @ covs @ self._root.T
        means = self._centre + means @ self._root.T
        return (
            {"weights": weights / weights.sum()}
            | self._scatter("mean", means)
            | self._scatter("cov", (covs + covs.mT) / 2)
        )

    def from_params(self, params: Params) -> Array:
        means = (self._gather(params, "mean", 1) - self._centre) @ self._whitener.T
        squares = (
            self._whitener @ self._gather(params, "cov", 2) @ self._whitener.T + means[..., None] * means[..., None, :]
        )
        return _table(params["weights"], means, squares[..., *self._pairs])


class WideGaussians(Gaussians):
    """With many columns and few components, quadratic forms in (1, x) are cheaper than building all the products."""

    rough_type = np.float32

    def __init__(self, family: Mixture, points: Points) -> None:
        super().__init__(family, points)
        self._rows = np.concatenate([np.arange(1 + self._d), 1 + self._pairs[0]])
        self._columns_of = np.concatenate([np.zeros(1 + self._d, int), 1 + self._pairs[1]])

    def table(self, y: Array) -> Array:
        table = _with_ones(1 + self._d, len(y))
        np.matmul(self._whitener, (y - self._centre).T, out=table[1:])
        return table

    def times(self, slopes: Array, table: Array) -> Array:
        forms = np.zeros((slopes[..., 0].size, len(table), len(table)), table.dtype)
        forms[:, self._rows, self._columns_of] = slopes.reshape(-1, self.size)
        values = [np.einsum("in,in->n", form @ table, table) for form in forms]
        return np.array(values, float).reshape(*slopes.shape[:-1], -1)

    def sums(self, shares: Array, table: Array) -> Array:
        def square(share: Array) -> Array:
            if share.min() < 0:
                return np.asarray((table * share) @ table.T)
            rooted = table * np.sqrt(share)
            return np.asarray(rooted @ rooted.T)

        # Shares too small to matter would make subnormal products in single precision.
        flat = np.where(np.abs(shares) < 1e-25, 0, shares).reshape(-1, table.shape[1]).astype(table.dtype)
        squares = np.array([square(share) for share in flat], float)
        return np.asarray(squares[:, self._rows, self._columns_of].reshape(*shares.shape[:-1], -1))


def _is_positive_definite(matrices: Array) -> Array:
    safe = np.nan_to_num(matrices, nan=0.0, posinf=0.0, neginf=0.0) - 1e-13 * np.eye(matrices.shape[-1])
    try:
        np.linalg.cholesky(safe)
    except np.linalg.LinAlgError:
        return np.asarray(np.linalg.eigvalsh(safe)[..., 0] > 0)
    return np.ones(matrices.shape[:-2], bool)


class Normals(Layout):
    """Independent normal columns, or a single one."""

    def __init__(self, family: Mixture, points: Points) -> None:
        super().__init__(family, points)
        y = points.y.reshape(len(points.y), -1)
        self._is_spherical = bool(getattr(family.components[0], "scalars", ()))
        self._centre, self._d = points.mean(y), y.shape[1]
        self._unit = np.array([points.rms(column) for column in (y - self._centre).T])
        if self._is_spherical:
            self._unit[:] = self._unit.max()
        self.size = 1 + 2 * self._d

    def statistics(self, y: Array) -> Array:
        table = _with_ones(self.size, len(y))
        table[1 : 1 + self._d] = ((y.reshape(len(y), -1) - self._centre) / self._unit).T
        np.square(table[1 : 1 + self._d], out=table[1 + self._d :])
        return table

    def constant(self, y: Array) -> Numbers:
        return -np.log(self._unit).sum() - self._d * LOG_2PI / 2

    def _unpack(self, moments: Array) -> tuple[Array, Array, Array]:
        weights = moments[..., :1]
        means = moments[..., 1 : 1 + self._d] / weights
        variances = moments[..., 1 + self._d :] / weights - means**2
        if self._family.shared:
            variances = np.sum(variances * weights, axis=-2, keepdims=True) / weights.sum(axis=-2, keepdims=True)
        if self._is_spherical:
            variances = variances.mean(axis=-1, keepdims=True)
        return weights[..., 0], means, np.broadcast_to(variances, means.shape)

    def covariances(self, moments: Array) -> Array:
        return np.asarray(self._unpack(moments)[2][..., None] * np.eye(self._d))

    def slopes(self, moments: Array) -> Array:
        weights, means, variances = self._unpack(moments)
        level = np.log(weights) - np.sum(np.log(variances) + means**2 / variances, axis=-1) / 2
        level = np.where((weights.real > 0) & np.all(variances.real > 1e-9, axis=-1), level, np.nan)
        return np.concatenate([level[..., None], means / variances, -0.5 / variances], axis=-1)

    def to_params(self, moments: Array) -> Params:
        weights, means, variances = self._unpack(moments)
        sds = self._unit * np.sqrt(variances)
        spreads = self._scatter("sd", sds[:, 0]) if self._is_spherical else self._from_columns("sd", sds)
        return (
            {"weights": weights / weights.sum()}
            | self._from_columns("mean", self._centre + self._unit * means)
            | spreads
        )

    def from_params(self, params: Params) -> Array:
        means = (self._columns(params, "mean") - self._centre) / self._unit
        sds = self._gather(params, "sd", 0)[..., None] if self._is_spherical else self._columns(params, "sd")
        return _table(params["weights"], means, (sds / self._unit) ** 2 + means**2)


class Counts(Layout):
    """Independent Poisson columns, or a single one."""

    is_positive = True

    def __init__(self, family: Mixture, points: Points) -> None:
        super().__init__(family, points)
        self.size = 1 + points.y[0].size

    def statistics(self, y: Array) -> Array:
        return np.vstack([np.ones(len(y)), y.T])

    def constant(self, y: Array) -> Numbers:
        return -special.gammaln(y + 1).reshape(len(y), -1).sum(axis=1)

    def slopes(self, moments: Array) -> Array:
        rates = moments[..., 1:] / moments[..., :1]
        return np.concatenate([np.log(moments[..., :1]) - rates.sum(axis=-1, keepdims=True), np.log(rates)], axis=-1)

    def to_params(self, moments: Array) -> Params:
        return {"weights": moments[:, 0] / moments[:, 0].sum()} | self._from_columns(
            "rate", moments[:, 1:] / moments[:, :1]
        )

    def from_params(self, params: Params) -> Array:
        return _table(params["weights"], self._columns(params, "rate"))


class Indicators(Layout):
    """Columns of labels, or of 0 and 1, with one indicator for each value of each column."""

    is_positive = True

    def __init__(self, family: Mixture, points: Points) -> None:
        super().__init__(family, points)
        part = family.components[0]
        self._items = part if isinstance(part, Items) else None
        self._counts = np.array([len(codes) for codes in part.codes] if self._items else [2] * points.y.shape[1])  # type: ignore[attr-defined]
        self._firsts = np.cumsum(self._counts) - self._counts
        self.size = 1 + int(self._counts.sum())

    def statistics(self, y: Array) -> Array:
        table = _with_ones(self.size, len(y))
        if self._items is None:
            table[2::2] = y.T
            np.subtract(1, table[2::2], out=table[1::2])
        else:
            table[1:] = 0
            table[1 + self._firsts + self._items.places(y), np.arange(len(y))[:, None]] = 1
        return table

    def _chances(self, moments: Array) -> Array:
        totals = np.add.reduceat(moments[..., 1:], self._firsts, axis=-1)
        return np.asarray(moments[..., 1:] / np.repeat(totals, self._counts, axis=-1))

    def slopes(self, moments: Array) -> Array:
        return np.asarray(np.log(np.concatenate([moments[..., :1], self._chances(moments)], axis=-1)))

    def to_params(self, moments: Array) -> Params:
        params, chances = {"weights": moments[:, 0] / moments[:, 0].sum()}, self._chances(moments)
        if self._items is None:
            return params | self._scatter("p", chances[:, 1::2])
        for param, of_column in zip(self._items.params, np.split(chances, self._firsts[1:], axis=1), strict=True):
            params |= self._scatter(param.name, of_column)
        return params

    def from_params(self, params: Params) -> Array:
        if self._items is not None:
            return _table(params["weights"], *(self._gather(params, param.name, 1) for param in self._items.params))
        p = self._gather(params, "p", 1)
        return _table(params["weights"], np.stack([1 - p, p], axis=-1).reshape(*p.shape[:-1], -1))


def _has_a_needle(points: Points) -> bool:
    """Whether many distinct values lie so close together that sums of squares could not resolve their spread."""
    values = np.unique(points.y[:: len(points.y) // 4000 + 1])
    run = max(8, len(values) // 200)
    return bool(
        len(values) > run
        and np.min(values[run:] - values[:-run]) < 3e-5 * np.ptp(values) * min(1, 30 * run / len(values))
    )


def layout_of(family: Mixture, points: Points) -> Layout | None:
    """The layout of a mixture of one family with nothing fixed, if that family has one."""
    first = family.components[0]
    if any(type(part) is not type(first) for part in family.components):
        return None
    base = first.base if isinstance(first, Independent) else first
    if isinstance(base, Items) or (isinstance(base, Bernoulli) and first is not base):
        return Indicators(family, points)
    if isinstance(base, Poisson):
        # Huge counts would cancel in y·log(rate) − log y!.
        return Counts(family, points) if points.high < 1e5 else None
    if isinstance(base, Normal):
        return None if points.y.ndim == 1 and not family.shared and _has_a_needle(points) else Normals(family, points)
    if not isinstance(base, MultivariateNormal):
        return None
    return (WideGaussians if points.y.shape[1] > 2 * len(family.components) + 8 else Gaussians)(family, points)
