"""The `yudo` command."""

import inspect
import json
import sys
from typing import Annotated, Any

import typer

from yudo._cli.fitting import Outcome, Request, run_fit, run_posterior
from yudo._errors import FitError
from yudo._models.text import MODELS, signature
from yudo._results.report import Report, printable

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object in place of the tables.")]


def _option(*names: str, metavar: str = "COLUMN", help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


@app.callback()
def _about() -> None:
    """Fit probability models to data, and say how far each answer can be trusted."""


File = Annotated[str, typer.Argument(metavar="FILE", help="A CSV file, or - for standard input.")]
Columns = Annotated[
    list[str] | None, _option("--column", "-c", help="The column to fit. Repeat it for rows of several.")
]
Weights = Annotated[str | None, _option(help="How often each row occurred.")]
Event = Annotated[str | None, _option(help="1, true or yes if the row's event happened; else it is censored.")]
Lower = Annotated[str | None, _option(help="The lower end of each row's interval; empty for none.")]
Upper = Annotated[str | None, _option(help="The upper end of each row's interval; empty for none.")]
Encoding = Annotated[str | None, _option(metavar="NAME", help="The file's encoding, such as cp932.")]
Delimiter = Annotated[str | None, _option(metavar="CHAR", help="What separates the cells: one character, or tab.")]
Decimal = Annotated[str | None, _option(metavar="CHAR", help="The decimal mark: . or ,")]
_MODELS_HELP = (
    "Such as gamma or 'Weibull(shape=2)'. Repeat it to rank several. "
    "Leave it out, or give discrete or continuous, to rank all that suit."
)


@app.command()
def fit(
    file: File,
    column: Columns = None,
    model: Annotated[list[str] | None, _option("--model", "-m", metavar="TEXT", help=_MODELS_HELP)] = None,
    weights: Weights = None,
    event: Event = None,
    lower: Lower = None,
    upper: Upper = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    holdout: Annotated[float | None, _option(metavar="SHARE", help="Rank on this share of rows, held out.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fit a model to a column of FILE, or rank the families that suit it."""
    request = Request(
        file, column or [], model or [], weights, event, lower, upper, encoding, delimiter, decimal, holdout
    )
    _print(run_fit(request), as_json)


@app.command()
def posterior(
    file: File,
    model: Annotated[str, _option("--model", "-m", metavar="TEXT", help="Such as 'Bernoulli(p=Beta(a=1, b=1))'.")],
    column: Columns = None,
    prior: Annotated[list[str] | None, _option(metavar="NAME=TEXT", help="Such as 'rate.x=Normal(0, 1)'.")] = None,
    weights: Weights = None,
    event: Event = None,
    lower: Lower = None,
    upper: Upper = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    as_json: AsJson = False,
) -> None:
    """Find the posterior of a model's parameters, given a column of FILE."""
    request = Request(file, column or [], [model], weights, event, lower, upper, encoding, delimiter, decimal)
    _print(run_posterior(request, prior or []), as_json)


def _print(outcome: Outcome, as_json: bool) -> None:
    if as_json:
        _print_json(outcome.to_dict())
    else:
        _print_reports(outcome.reports())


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
    try:
        app(prog_name="yudo")
    except (ValueError, FitError, OSError, MemoryError) as error:
        message = (
            f"{error.filename}: {error.strerror}." if isinstance(error, OSError) else str(error) or "Out of memory."
        )
        sys.exit(f"yudo: {printable(message)}")
