"""The `yudo` command."""

import atexit
import gc
import inspect
import io
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from yudo._cli.fitting import Outcome, run_fit, run_posterior
from yudo._cli.outputs import Outputs, check_targets
from yudo._cli.reading import Request
from yudo._cli.using import as_csv, run_sample, run_score
from yudo._errors import FitError
from yudo._models.text import MODELS, signature
from yudo._progress import progress
from yudo._results.report import Report, jsonable, printable
from yudo._storage.archive import write_atomically

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object in place of the tables.")]


def _option(*names: str, metavar: str = "COLUMN", help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


@app.callback()
def _about() -> None:
    """Fit probability models to data, and say how far each answer can be trusted."""


_FILE_HELP = "CSV, TSV, Excel, Parquet or a glob of it, JSON Lines, .npy, a folder of images, or - for standard input."
File = Annotated[str, typer.Argument(metavar="FILE", help=_FILE_HELP)]
Saved = Annotated[str, typer.Argument(metavar="SAVED", help="A file that --save wrote.")]
Columns = Annotated[
    list[str] | None, _option("--column", "-c", help="The column to fit. Repeat it for rows of several.")
]
Weights = Annotated[str | None, _option(help="How often each row occurred.")]
Event = Annotated[str | None, _option(help="1, true or yes if the row's event happened; else it is right-censored.")]
Detected = Annotated[str | None, _option(help="1, true or yes if the value was detected; else it is left-censored.")]
Lower = Annotated[str | None, _option(help="The lower end of each row's interval; empty for none.")]
Upper = Annotated[str | None, _option(help="The upper end of each row's interval; empty for none.")]
Encoding = Annotated[str | None, _option(metavar="NAME", help="The file's encoding, such as cp932.")]
Delimiter = Annotated[str | None, _option(metavar="CHAR", help="What separates the cells: one character, or tab.")]
Decimal = Annotated[str | None, _option(metavar="CHAR", help="The decimal mark: . or ,")]
Sheet = Annotated[str | None, _option(metavar="NAME", help="The sheet of a workbook.")]
Header = Annotated[bool | None, typer.Option(help="Whether the first row names the columns.", show_default=False)]
Scheduler = Annotated[str | None, _option(metavar="ADDRESS", help="Read Parquet files on this Dask cluster.")]
Plot = Annotated[str | None, _option(metavar="F.png", help="Draw the result to a PNG, SVG or PDF file.")]
Page = Annotated[str | None, _option("--report", metavar="F.html", help="Write a report that stands on its own.")]
Save = Annotated[str | None, _option(metavar="F.yudo", help="Save the (best) model, for score and sample.")]
Seed = Annotated[int, typer.Option(metavar="N", min=0, help="For whatever is random.")]
_MODELS_HELP = (
    "Such as gamma or 'Weibull(shape=2)'. Repeat it to rank several. "
    "Leave it out, or give discrete or continuous, to rank all that suit."
)


def _request(context: typer.Context, file: str) -> Request:
    """From whichever of the options about the data the command has."""
    given = context.params
    roles: dict[str, Any] = {
        name: given.get(name) for name in ("weights", "event", "detected", "lower", "upper", "scheduler")
    }
    notation = {name: given.get(name) for name in ("encoding", "delimiter", "decimal", "sheet", "header")}
    return Request(file, list(given.get("column") or ()), given=notation, **roles)


@app.command()
def fit(
    context: typer.Context,
    file: File,
    column: Columns = None,
    model: Annotated[list[str] | None, _option("--model", "-m", metavar="TEXT", help=_MODELS_HELP)] = None,
    weights: Weights = None,
    event: Event = None,
    detected: Detected = None,
    lower: Lower = None,
    upper: Upper = None,
    holdout: Annotated[float | None, _option(metavar="SHARE", help="Rank on this share of rows, held out.")] = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    header: Header = None,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    plot: Plot = None,
    page: Page = None,
    save: Save = None,
    as_json: AsJson = False,
) -> None:
    """Fit a model to a column of FILE, or rank the families that suit it."""
    request, outputs = _request(context, file), Outputs(plot, page, save, file)
    _deliver(lambda: run_fit(request, model or [], holdout, seed), outputs, as_json)


@app.command()
def posterior(
    context: typer.Context,
    file: File,
    model: Annotated[
        list[str], _option("--model", "-m", metavar="TEXT", help="Such as 'Bernoulli(p=Beta(a=1, b=1))'.")
    ],
    column: Columns = None,
    prior: Annotated[list[str] | None, _option(metavar="NAME=TEXT", help="Such as 'rate.x=Normal(0, 1)'.")] = None,
    weights: Weights = None,
    event: Event = None,
    detected: Detected = None,
    lower: Lower = None,
    upper: Upper = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    header: Header = None,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    plot: Plot = None,
    page: Page = None,
    save: Save = None,
    as_json: AsJson = False,
) -> None:
    """Find the posterior of a model's parameters, given a column of FILE."""
    request, outputs = _request(context, file), Outputs(plot, page, save, file)
    if len(model) > 1:
        raise ValueError("A posterior is of one --model.")
    _deliver(lambda: run_posterior(request, model[0], prior or [], seed), outputs, as_json)


def _deliver(work: Callable[[], Outcome], outputs: Outputs, as_json: bool) -> None:
    with progress("Working"):
        outcome = work()
        shown = outcome.to_dict() if as_json else outcome.reports()
        outputs.write(outcome)
    _print_json(shown) if isinstance(shown, dict) else _print_reports(shown)


@app.command()
def score(
    context: typer.Context,
    saved: Saved,
    file: File,
    column: Annotated[list[str] | None, _option("--column", "-c", help="By default, the fitted columns.")] = None,
    event: Event = None,
    detected: Detected = None,
    lower: Lower = None,
    upper: Upper = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    header: Header = None,
    as_json: AsJson = False,
) -> None:
    """Print the log-likelihood of each row of FILE under a saved model, as CSV."""
    with progress("Scoring"):
        columns, dropped = run_score(saved, _request(context, file))
    scores = columns["loglik"]
    if as_json:
        totals = {"loglik": scores.sum(), "mean": scores.mean(), "n_obs": len(scores), "n_dropped": dropped}
        _print_json(jsonable({"score": columns.pop("loglik")} | columns | totals))
        return
    sys.stdout.buffer.write(as_csv(columns))
    if dropped:
        print(f"yudo: {dropped:,} row{'s' * (dropped > 1)} with missing values left out.", file=sys.stderr)


@app.command()
def sample(
    context: typer.Context,
    saved: Saved,
    n: Annotated[int, typer.Option("-n", metavar="N", min=1, max=10**9, help="How many draws.")] = 10,
    seed: Annotated[int | None, typer.Option(metavar="N", min=0, help="To repeat the draws.")] = None,
    data: Annotated[str | None, _option(metavar="FILE", help="For a regression: rows to pick at random.")] = None,
    predictive: Annotated[bool, typer.Option("--predictive", help="Of a posterior, draw observations.")] = False,
    output: Annotated[str | None, _option("--output", "-o", metavar="F", help="A .csv, .json or .npy file.")] = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    header: Header = None,
    as_json: AsJson = False,
) -> None:
    """Print draws from a saved model, as CSV."""
    check_targets([output] if output else [], [saved, data or saved])
    suffix = Path(output or "").suffix.lower()
    if suffix not in ("", ".csv", ".txt", ".json", ".npy") or (as_json and suffix in (".csv", ".npy")):
        raise ValueError("--output takes a .csv, .json or .npy file, and --json goes only with the second.")
    with progress("Sampling"):
        draws = run_sample(saved, n, seed, _request(context, data) if data else None, predictive=predictive)
    if suffix == ".npy":
        if isinstance(draws, dict) and any(own.dtype.kind not in "biuf" for own in draws.values()):
            raise ValueError("These draws have labels, which a .npy file cannot hold. Write them to a .csv file.")
        array = np.stack(list(draws.values()), axis=1) if isinstance(draws, dict) else draws
        np.save(stream := io.BytesIO(), array[:, 0] if array.shape[1:] == (1,) else array, allow_pickle=False)
        content = stream.getvalue()
    elif as_json or suffix == ".json":
        content = json.dumps(jsonable({"sample": draws}), allow_nan=False, default=str).encode() + b"\n"
    elif isinstance(draws, dict):
        content = as_csv(draws)
    else:
        raise ValueError("These draws are images. Name a file for them, as with --output draws.npy.")
    write_atomically(output, content) if output else sys.stdout.buffer.write(content)


@app.command()
def models(as_json: AsJson = False) -> None:
    """List the models that --model takes."""
    about = {name: " ".join((inspect.getdoc(model) or "").split("\n\n")[0].split()) for name, model in MODELS.items()}
    if as_json:
        listed = [{"name": name, "usage": signature(model), "about": about[name]} for name, model in MODELS.items()]
        _print_json({"models": listed})
        return
    rows = [[signature(model), about[name]] for name, model in MODELS.items()]
    note = "Leave a parameter out to estimate it. Give a number to fix it, a quoted column, or a formula such as '~ x'."
    _print_reports([Report("Models", ["model", "use"], rows, [note], word_columns=2)])


def _print_json(value: dict[str, Any]) -> None:
    print(json.dumps(value, allow_nan=False))


def _print_reports(reports: list[Report]) -> None:
    if not sys.stdout.isatty():
        print("\n\n".join(report.text() for report in reports))
        return
    from rich.console import Console

    console = Console()
    for report in reports:
        console.print(report, "")


def main() -> None:
    # A console that cannot show a label or a symbol gets its escape rather than a crash.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # What is imported lives to the end, and collecting it, during the work and at exit, takes a tenth of a second.
    gc.freeze()
    atexit.register(gc.freeze)
    try:
        app(prog_name="yudo")
    except (ValueError, TypeError, FitError, OSError, MemoryError) as error:
        message = (
            f"{error.filename}: {error.strerror}."
            if isinstance(error, OSError) and error.filename
            else str(error) or "Out of memory."
        )
        sys.exit(f"yudo: {printable(message)}")
