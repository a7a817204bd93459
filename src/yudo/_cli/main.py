"""The `yudo` command."""

import inspect
import json
import sys
from typing import Annotated, Any

import typer

from yudo._cli.fitting import Request, run_fit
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


@app.command()
def fit(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A CSV file, or - for standard input.")],
    column: Annotated[
        list[str] | None, _option("--column", "-c", help="The column to fit. Repeat it for rows of several numbers.")
    ] = None,
    model: Annotated[
        list[str] | None,
        _option(
            "--model",
            "-m",
            metavar="TEXT",
            help="Such as gamma or 'Weibull(shape=2)'. Repeat it to rank several. Leave it out, or give discrete or "
            "continuous, to rank all that suit.",
        ),
    ] = None,
    weights: Annotated[str | None, _option(help="How often each row occurred.")] = None,
    event: Annotated[
        str | None, _option(help="1, true or yes if the row's event happened; else it is censored.")
    ] = None,
    lower: Annotated[str | None, _option(help="The lower end of each row's interval; empty for none.")] = None,
    upper: Annotated[str | None, _option(help="The upper end of each row's interval; empty for none.")] = None,
    encoding: Annotated[str | None, _option(metavar="NAME", help="The file's encoding, such as cp932.")] = None,
    delimiter: Annotated[
        str | None, _option(metavar="CHAR", help="What separates the cells: one character, or tab.")
    ] = None,
    decimal: Annotated[str | None, _option(metavar="CHAR", help="The decimal mark: . or ,")] = None,
    as_json: AsJson = False,
) -> None:
    """Fit a model to a column of FILE, or rank the families that suit it."""
    request = Request(file, column or [], model or [], weights, event, lower, upper, encoding, delimiter, decimal)
    outcome = run_fit(request)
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
