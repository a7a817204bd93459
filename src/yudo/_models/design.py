"""Design matrices: standardised so that no scaling of a column matters, and sparse where a factor has many levels."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from yudo._data.rows import Rows
from yudo._errors import FitError, listing
from yudo._models.effects.terms import Effect, Members, build_effects
from yudo._models.formula import INTERCEPT, Block, Formula, expand, first_states
from yudo._numerics.arrays import Array
from yudo._numerics.expansion import symmetric_factor
from yudo._numerics.threads import parallel_map, spans

#: A term with more cells than this is stored sparsely.
_DENSEST = 40
_MOST_BESIDE_EFFECTS = 500
#: A column is collinear if the others explain it to this share of its spread.
_COLLINEAR = 1e-10


class Collinear(FitError):
    #: The coefficients, by name, of a combination of columns that vanishes; and its values on any rows.
    combination: dict[str, float]
    values: Callable[[Rows], Array]


@dataclass(frozen=True)
class Design:
    """Rows of a design: the dense columns, stored as rows of `dense`, then the sparse ones."""

    dense: Array
    sparse: Any = None
    offset: Array | None = None
    #: For each random effect.
    members: tuple[Members, ...] = ()

    def __getitem__(self, rows: Array | slice) -> "Design":
        rows = np.flatnonzero(rows) if isinstance(rows, np.ndarray) and rows.dtype == bool else rows
        sparse = None if self.sparse is None else self.sparse[rows]
        dense = self.dense[:, rows] if isinstance(rows, slice) else self.dense.take(rows, axis=1)
        offset = None if self.offset is None else self.offset[rows]
        return Design(dense, sparse, offset, tuple(members[rows] for members in self.members))

    def times(self, theta: Array) -> Array:
        """Xθ, for coordinates along the last axis of `theta`."""
        if self.sparse is None:
            return np.asarray(theta @ self.dense)
        split = len(self.dense)
        tail = self.sparse @ theta[..., split:].reshape(-1, self.sparse.shape[1]).T
        return np.asarray(theta[..., :split] @ self.dense + tail.T.reshape(*theta.shape[:-1], -1))

    def project(self, values: Array) -> Array:
        """Xᵀv, for each v along the last axis of `values`."""
        head = values @ self.dense.T
        return np.asarray(head if self.sparse is None else np.concatenate([head, values @ self.sparse], axis=-1))

    def cross(self, weights: Array, other: "Design") -> Any:
        """Xᵀ diag(weights) Z; a sparse matrix if either design has sparse columns."""
        if other is self and self.sparse is None and weights.min() >= 0:
            rooted = self.dense * np.sqrt(weights)
            return rooted @ rooted.T  # BLAS halves the work of a product with its own transpose.
        if len(self.dense) > len(other.dense):
            return other.cross(weights, self).T
        weighted = self.dense * weights
        if self.sparse is None and other.sparse is None:
            return weighted @ other.dense.T
        from scipy import sparse

        rights = [other.dense.T] + [other.sparse] * (other.sparse is not None)
        lefts = [weighted] if self.sparse is None else [weighted, self.sparse.multiply(weights[:, None]).T]
        return sparse.block_array([[sparse.coo_array(a @ b) for b in rights] for a in lefts], format="csr")


@dataclass(frozen=True)
class Scaling:
    """How a formula's columns are standardised. Dense ones lose a centre and a unit, and may then be whitened."""

    centres: Array
    units: Array
    whitener: Array | None = None
    #: The diagonal matrix that scales the sparse columns.
    shrink: Any = None

    def fill(self, dense: Array, blocks: list[Block], rows: slice) -> Array:
        part = dense[:, rows]
        for i, column in enumerate(column for block in blocks for column in block.columns(rows)):
            np.subtract(column, self.centres[i], out=part[i])
            part[i] *= 1 / self.units[i]
        if self.whitener is not None:
            part[:] = self.whitener.T @ part
        return part


@dataclass(frozen=True)
class Predictor:
    """A formula as fitted to some rows: what its coefficients are called and how they follow from coordinates."""

    formula: Formula
    states: dict[str, dict[str, Any]]
    names: list[str]
    #: Coefficients = `to_coefficients` @ coordinates. Dense, or a SciPy sparse matrix.
    to_coefficients: Any
    #: The largest size of each standardised column.
    peaks: Array
    n_dense: int
    effects: tuple[Effect, ...] = ()
    scaling: Scaling | None = None

    @property
    def is_sparse(self) -> bool:
        return self.n_dense < len(self.names)

    def design(self, rows: Rows) -> Design:
        """The design of other rows, in the coordinates of the fitted ones."""
        assert self.scaling is not None
        (blocks, offset), scaling, n = expand(self.formula, rows, self.states), self.scaling, len(rows.y)
        dense, (narrow, wide) = np.empty((self.n_dense, n)), _by_width(blocks)
        parallel_map(lambda some: scaling.fill(dense, narrow, some), _spans(dense))
        sparse = (_sparse_columns(wide, n) @ scaling.shrink).tocsr() if wide else None
        return Design(dense, sparse, offset, tuple(effect.known_members(rows) for effect in self.effects))

    def predict(self, rows: Rows, coefficients: Array) -> Array:
        """The linear predictor of new rows, a column for each column of `coefficients`."""
        blocks, offset = expand(self.formula, rows, self.states)
        total = np.zeros((len(rows.y), coefficients.shape[1])) + (0.0 if offset is None else offset[:, None])
        for block, part in zip(blocks, np.split(coefficients, np.cumsum([len(b.names) for b in blocks])), strict=False):
            total += block.times(part)
        return np.asarray(total)

    def predict_each(self, rows: Rows, coefficients: Array, picked: Array) -> Array:
        """For coefficients of shape (terms, draws, …), the predictor of each draw at the rows `picked` for it."""
        terms, draws, *own = coefficients.shape
        if len(picked) == 1:
            return np.asarray(
                self.predict(rows, coefficients.reshape(terms, -1)).reshape(-1, draws, *own).swapaxes(0, 1)
            )
        each = [
            np.einsum(
                "ii...->i...",
                self.predict(rows.some(picked[some, 0]), coefficients[:, some].reshape(terms, -1)).reshape(
                    some.stop - some.start, -1, *own
                ),
            )
            for some in spans(draws, 256)
        ]
        return np.asarray(np.concatenate(each)[:, None])


def _by_width(blocks: list[Block]) -> tuple[list[Block], list[Block]]:
    return [own for own in blocks if own.n_cells <= _DENSEST], [own for own in blocks if own.n_cells > _DENSEST]


def _spans(dense: Array) -> list[slice]:
    return spans(dense.shape[1], max(2**19 // max(len(dense), 1), 4 * len(dense)))


def build_design(formula: Formula, rows: Rows, slot: str) -> tuple[Predictor, Design]:
    states = first_states(formula, rows)
    try:
        predictor, design = _fixed_part(formula, rows, slot, states)
    except Collinear as error:
        error.values = functools.partial(_combined, formula, states, error.combination)
        raise
    if not (built := [pair for bar in formula.bars for pair in build_effects(bar, rows)]):
        return predictor, design
    effects, members = zip(*built, strict=True)
    labels = [effect.label(i) for effect in effects for i in range(len(effect.names))]
    if len(set(labels)) < len(labels):
        raise ValueError(f"The formula for {slot} has the same random effect twice. Note that (x|g) includes (1|g).")
    if len(predictor.names) > _MOST_BESIDE_EFFECTS:
        raise ValueError(f"A formula with random effects may have {_MOST_BESIDE_EFFECTS} fixed coefficients at most.")
    return replace(predictor, effects=effects), replace(design, members=members)


def _combined(formula: Formula, states: Any, combination: dict[str, float], rows: Rows) -> Array:
    blocks = expand(formula, rows, states)[0]
    parts = (block.times(np.array([[combination.get(name, 0.0)] for name in block.names])) for block in blocks)
    return np.ravel(sum(parts, np.zeros((len(rows.y), 1))))


def _fixed_part(formula: Formula, rows: Rows, slot: str, states: dict[str, Any]) -> tuple[Predictor, Design]:
    blocks, offset = expand(formula, rows, states)
    names = [name for block in blocks for name in block.names]
    if len(set(names)) < len(names):
        raise ValueError(f"Two columns of the formula for {slot} share a name. Rename the one called {INTERCEPT}.")
    n = len(rows.y)
    if len(names) > n:
        raise FitError(f"The formula for {slot} has {len(names):,} coefficients, but there are only {n:,} rows.")
    dense_blocks, sparse_blocks = _by_width(blocks)
    dense_names = [name for block in dense_blocks for name in block.names]
    dense, transform, peaks, scaling = _standardised(dense_blocks, dense_names, n, slot)
    if len(dense_names) == len(names):
        return Predictor(formula, states, names, transform, peaks, len(names), (), scaling), Design(dense, None, offset)

    from scipy import sparse

    stored = dense_names + [name for block in sparse_blocks for name in block.names]
    columns = _sparse_columns(sparse_blocks, n)
    sizes = abs(columns).max(axis=0).toarray().ravel()
    shrink = sparse.diags_array(1 / np.where(sizes > 0, sizes, 1))
    design = Design(dense, (columns @ shrink).tocsr(), offset)
    to_stored = sparse.block_diag([transform, shrink], format="csr")
    _check_sparse_rank(design.cross(np.ones(n), design), to_stored, stored, slot)
    places = {name: i for i, name in enumerate(stored)}
    to_coefficients = to_stored[[places[name] for name in names]]
    peaks = np.append(peaks, np.ones(len(sizes)))
    return Predictor(
        formula, states, names, to_coefficients, peaks, len(dense_names), (), replace(scaling, shrink=shrink)
    ), design


def _sparse_columns(blocks: list[Block], n: int) -> Any:
    from scipy import sparse

    def of_block(block: Block) -> Any:
        cells = np.asarray(block.cells)
        rows = np.flatnonzero(cells >= 0)
        products = np.array([np.broadcast_to(product, n)[rows] for product in block.products(slice(None))])
        places = cells[rows] * len(products) + np.arange(len(products))[:, None]
        return sparse.csr_array(
            (products.ravel(), (np.tile(rows, len(products)), places.ravel())), (n, len(block.names))
        )

    return sparse.hstack(list(map(of_block, blocks)), format="csr")


def _standardised(blocks: list[Block], names: list[str], n: int, slot: str) -> tuple[Array, Array, Array, Scaling]:
    """The dense columns in well-conditioned form, the map back to coefficients, and each column's largest size."""
    size = len(names)
    if size == 0:
        return np.empty((0, n)), np.empty((0, 0)), np.empty(0), Scaling(np.empty(0), np.empty(0))
    # Any centre and unit will do, so a thin slice of the rows chooses them.
    thin = [column for block in blocks for column in block.columns(slice(0, n, n // 500 + 1))]
    has_intercept = names[0] == INTERCEPT
    centres = np.array([np.median(column) if has_intercept and np.ndim(column) else 0.0 for column in thin])
    gaps = [np.abs(column - centre) for column, centre in zip(thin, centres, strict=True)]
    units = np.array([np.median(gap) or np.max(gap) or 1.0 for gap in gaps])
    dense, scaling = np.empty((size, n)), Scaling(centres, units)
    peaks = np.max(parallel_map(lambda rows: _peaks(scaling.fill(dense, blocks, rows)), parts := _spans(dense)), axis=0)
    # Columns that are well apart on the ordinary rows are apart on all, and wild rows must not set the units.
    some = dense[:, :: n // (200 * size) + 1]
    some = some[:, np.abs(some).max(axis=0) < 100]
    gram = some @ some.T / max(some.shape[1], 1)
    transform = np.diag(1 / units)
    transform[0] -= centres / units
    spread = np.sqrt(np.diag(gram))
    rounding = 1e-14 * np.abs(centres) / units
    is_tame = np.all((spread > 0.03) & (rounding < 1e-4))
    if is_tame and np.linalg.eigvalsh(gram / spread / spread[:, None])[0] > 1e-3:
        return dense, transform, peaks, scaling

    # The Gram matrix squares the condition number, so a QR factorisation judges the rank and whitens the columns.
    triangles = parallel_map(lambda rows: np.linalg.qr(dense[:, rows].T, mode="r"), parts)
    triangle = np.linalg.qr(np.vstack(triangles), mode="r") / np.sqrt(n)
    spread = np.linalg.norm(triangle, axis=0)
    for j in range(size):
        mix = (
            np.linalg.solve(triangle[:j, :j], triangle[:j, j])
            if abs(triangle[j, j]) < 1e-3 * spread[j]
            else np.zeros(j)
        )
        if abs(triangle[j, j]) <= _COLLINEAR * spread[j] + rounding[j] + np.abs(mix) @ rounding[:j]:
            used = np.flatnonzero(np.abs(mix) * spread[:j] > 1e-6 * spread[j])
            null = transform[:, j] - transform[:, :j] @ mix
            raise _collinear(names[j], [names[i] for i in used], slot, dict(zip(names, null, strict=True)))
    whitener = np.linalg.inv(triangle)

    def whiten(rows: slice) -> Array:
        dense[:, rows] = whitener.T @ dense[:, rows]
        return _peaks(dense[:, rows])

    return dense, transform @ whitener, np.max(parallel_map(whiten, parts), axis=0), Scaling(centres, units, whitener)


def _peaks(columns: Array) -> Array:
    return np.asarray(np.maximum(columns.max(axis=1), -columns.min(axis=1)))


def _check_sparse_rank(gram: Any, transform: Any, names: list[str], slot: str) -> None:
    from scipy import sparse

    sizes = gram.diagonal()
    if sizes.min() == 0:
        raise _collinear(name := names[np.argmin(sizes)], [], slot, {name: 1.0})
    units = sparse.diags_array(sizes**-0.5)
    factor = symmetric_factor(units @ gram @ units + 1e-14 * sparse.eye_array(len(sizes)))
    if factor.U.diagonal().min() < 1e-9:
        # One step of inverse iteration finds the combination that vanishes.
        null = np.abs(signed := factor.solve(np.random.default_rng(0).normal(size=len(sizes))))
        first, *others = (names[i] for i in np.argsort(-null)[: np.sum(null > 1e-4 * null.max())])
        raise _collinear(first, others, slot, dict(zip(names, transform @ (units @ signed), strict=True)))


def _collinear(name: str, others: list[str], slot: str, combination: dict[str, float]) -> Collinear:
    others = [other for other in others if other != INTERCEPT]
    cause = f"is a linear combination of {listing(others)}" if others else "is the same in every row"
    error = Collinear(
        f"The columns of the formula for {slot} are collinear: {name!r} {cause}, so no one set of coefficients is "
        "best. Take a term out of the formula."
    )
    error.combination = combination
    return error
