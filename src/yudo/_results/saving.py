"""What every result that can be saved shares."""

from typing import Any, ClassVar, Self

import numpy as np

from yudo._models.model import Model, public_name
from yudo._results.report import Reported
from yudo._storage.archive import FilePath, write_archive


class Saved(Reported):
    #: The result's name in a file.
    _kind: ClassVar[str]
    #: The attributes that are stored as they are, under their names without the underscore.
    _stored: ClassVar[tuple[str, ...]] = ()

    def save(self, path: FilePath) -> None:
        """Write a file for `yudo.load`. It holds neither the fitted rows nor any code."""
        from yudo._storage.values import Writer

        writer = Writer()
        write_archive(path, writer({"kind": self._kind} | self._document()), writer.arrays)

    def _without_rows(self, code: Any) -> Self:
        """The result as it would be once saved and loaded."""
        from yudo._storage.values import Reader, Writer

        document = (writer := Writer())(self._document())
        return self._loaded(Reader(writer.arrays, code)(document), code)

    def _document(self) -> dict[str, Any]:
        return {name.lstrip("_"): getattr(self, name) for name in self._stored}

    @classmethod
    def _loaded(cls, document: dict[str, Any], code: Any) -> Self:
        result = object.__new__(cls)
        result.__dict__.update({name: document[name.lstrip("_")] for name in cls._stored})
        result._restore(document, code)
        return result

    def _restore(self, document: dict[str, Any], code: Any) -> None:
        """Rebuild whatever is not stored as it is."""


def without_rows(model: Model, per_row: list[str]) -> Model:
    """A slot that was given an array with a value for each row names a column instead."""
    named = {name: public_name(name) for name in per_row if isinstance(model._slots[name], np.ndarray)}
    return Model._of(model._family, model._slots | named)
