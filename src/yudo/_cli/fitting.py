"""What `yudo fit` and `yudo posterior` do: from a file and options to a result."""

import re
import warnings
from dataclasses import dataclass, replace
from typing import Any

from yudo._api.candidates import KINDS
from yudo._api.compare import compare
from yudo._api.fit import fit
from yudo._api.posterior import posterior
from yudo._cli.reading import Request, read
from yudo._models.text import as_model
from yudo._results.fit import Fit
from yudo._results.fit_report import shown_intervals
from yudo._results.posterior import Posterior, UnreliableWarning
from yudo._results.ranking import Ranking
from yudo._results.report import Report, jsonable


@dataclass(frozen=True)
class Outcome:
    result: Fit | Ranking | Posterior
    columns: list[str]

    @property
    def best(self) -> Fit | Posterior:
        return self.result.best if isinstance(self.result, Ranking) else self.result

    @property
    def subject(self) -> str:
        return ", ".join(self.columns[:6]) + f" and {len(self.columns) - 6:,} more" * (len(self.columns) > 6)

    def reports(self) -> list[Report]:
        first = self.result._report()
        best = [self.result.best._report()] if isinstance(self.result, Ranking) else []
        return [replace(first, title=f"{self.subject}: {first.title}"), *best]

    def to_dict(self) -> dict[str, Any]:
        values: dict[str, Any] = self.result.to_dict() | {"columns": self.columns}
        best, entry = (
            (self.result.best, values["ranking"][0]) if isinstance(self.result, Ranking) else (self.result, values)
        )
        if isinstance(best, Fit) and best._has_aic:
            intervals, is_profiled = shown_intervals(best, list(best.params))
            entry |= {"confint": jsonable(intervals), "confint_method": "profile" if is_profiled else "wald"}
        return values


def run_fit(request: Request, texts: list[str], holdout: float | None, seed: int) -> Outcome:
    kind = texts[0] if len(texts) == 1 and texts[0] in KINDS else None
    models = [] if kind else [as_model(text) for text in texts]
    found = read(request, models)
    options = {"data": found.data, "weights": request.weights, "missing": "drop", "seed": seed}
    if len(models) == 1 and not getattr(models[0], "_choices", ()) and holdout is None:
        return Outcome(fit(models[0], found.y, **options), found.columns)
    return Outcome(compare(found.y, models or kind, holdout=holdout, **options), found.columns)


def run_posterior(request: Request, text: str, priors: list[str], seed: int) -> Outcome:
    pairs = [re.fullmatch(r"\s*(.+?)\s*=\s*(\w+\([^()]*\))\s*", text) for text in priors]
    if not all(pairs):
        raise ValueError("Write each --prior as NAME=TEXT, such as 'rate.x=Normal(0, 1)'.")
    found, named = read(request, [model := as_model(text)]), {pair[1]: pair[2] for pair in pairs if pair}
    options = {"data": found.data, "weights": request.weights, "missing": "drop", "seed": seed}
    with warnings.catch_warnings():
        # The output itself carries the verdict.
        warnings.simplefilter("ignore", UnreliableWarning)
        return Outcome(posterior(model, found.y, priors=named, **options), found.columns)
