"""The `yudo` command, and the files that it reads."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import yudo
from yudo import _progress
from yudo._cli.main import main
from yudo._data import delimited, files
from yudo._models.text import as_model

WIND = Path(__file__).parents[1] / "examples" / "wind.csv"
FLOWS = [1234.5, 980.25, 2200.0, 15.75, 3100.5]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run `yudo fit` on a file with some content. Gives the parsed JSON, the text, or the error message."""

    def run(content, *options, command="fit"):
        if not isinstance(path := content, Path):
            (path := tmp_path / "data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        monkeypatch.setattr(sys, "argv", ["yudo", command, str(path), *options])
        with pytest.raises(SystemExit) as stop:
            main()
        output = capsys.readouterr().out
        if stop.value.code:
            assert not output
            return stop.value.code
        return json.loads(output, parse_constant=pytest.fail) if "--json" in options else output

    return run


def test_the_demo_ranks_families_without_importing_jax():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "yudo", "fit", WIND], capture_output=True, text=True
    )
    assert done.returncode == 0
    assert "Weibull fitted to 153 observations" in done.stdout
    assert "2.695 to 3.432" in done.stdout
    assert " jax" not in done.stderr


def test_errors_are_one_line_on_standard_error():
    done = subprocess.run([sys.executable, "-m", "yudo", "fit", "absent.csv"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (1, "", "yudo: absent.csv: No such file or directory.\n")


def test_models_are_listed(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["yudo", "models", "--json"])
    with pytest.raises(SystemExit):
        main()
    assert {"Weibull(shape, scale)", "Truncated(model, low, high)"} < {
        m["usage"] for m in json.loads(capsys.readouterr().out)["models"]
    }


def test_standard_input(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"1\n1\n1\n1\n0\n")))
    monkeypatch.setattr(sys, "argv", ["yudo", "fit", "-", "--model", "bernoulli", "--json"])
    with pytest.raises(SystemExit):
        main()
    assert json.loads(capsys.readouterr().out)["params"] == {"p": 0.8}


def test_json_is_strict_at_a_boundary(run):
    found = run("k\n5\n6\n5\n4\n", "--model", "negative-binomial", "--json")
    assert (found["status"], found["params"]["size"], found["stderr"]["size"]) == ("boundary", "inf", None)
    assert found["confint"]["size"][1] == "inf"
    ranked = run("k\n5\n6\n5\n4\n", "--json")
    assert (ranked["ranking"][0]["model"], ranked["failures"]) == ("Poisson()", {})
    assert run("k\n5\n6\n5\n4\n", "--model", "continuous", "--json")["ranking"][0]["n_params"] == 2


def table(header="site,flow", row="{site},{flow}", number="{}".format):
    rows = [row.format(site="東京" if i % 2 else "大阪", flow=number(flow)) for i, flow in enumerate(FLOWS)]
    return "\n".join([header, *rows] if header else rows) + "\n"


def continental(flow):
    return f"{flow:,.2f}".translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "content",
    [
        table(),
        table().replace("\n", "\r\n").encode("utf-8-sig"),
        table().encode("utf-16"),
        table("観測地点,流量").encode("cp932"),
        table().replace(",", "\t"),
        table(" Site , FLOW ", " {site} , {flow} "),
        table("site;flow", "{site};{flow}", continental),
        table(row='{site},"{flow}"', number="{:,}".format),
        table("flow", "{flow}", lambda flow: str(flow).replace(".", ",")),
        "Annual flows,\n,\n" + table() + ",\n\n",
        "Annual flows\n\n" + table("flow", "{flow}"),
        "sep=|\n" + table().replace(",", "|"),
        table("", "{flow}"),
        table(""),
        ", ".join(map(str, FLOWS)),
        table("id,flow", "7,{flow}"),
        table("site,flow,", "{site},{flow},"),
        table(row='"{site}\nnorth",{flow}'),
    ],
    ids=range(18),
)
def test_files_as_people_save_them(run, content):
    assert run(content, "--model", "gamma", "--json")["params"] == yudo.fit("gamma", FLOWS).params


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("x\n1.5\n\n2.5\noops\n4\n", [], "line 5 holds 'oops'"),
        ("x\noops\n1.5\n2.5\n4\n", [], "line 2 holds 'oops'"),
        ('a,x\n"two\nlines",1.5\nb,-2\n', ["-m", "gamma"], "line 4 of column 'x' holds -2"),
        ("x\n10%\n20%\n", [], "line 2 holds '10%'"),
        ("a;x\nb;1,234\nc;2,500\n", [], "--decimal"),
        ("a;x\nb;1.234\nc;2.500\n", [], "--decimal"),
        ("a,b\n1,2\n3,4\n", [], "--column: 'a', 'b'"),
        ("a,b\n1,2\n3,4,5\n6,7\n", ["-c", "a"], "Line 3 has more cells"),
        ("a,x\nb,1.5\nc,2\nTotal,3.5\n", [], "Line 4 looks like a row of totals"),
        ('a,x\n"b,1.5\nc,2\nd,3\n', [], "quotation marks"),
        ("x,x\n1,2\n3,4\n", ["-c", "x"], "2 columns named"),
        ("height\n1\n2\n", ["-c", "hieght"], "Did you mean 'height'"),
        ("x\n1\n2\n", ["-m", "wiebull"], "Did you mean 'Weibull'"),
        ("x\n1\n2\n", ["-m", "Weibull(k=2)"], "Usage: Weibull(shape, scale)"),
        ("x\n1\n2\n", ["--lower", "x"], "go together"),
        ("x\n1.5\n1.5\n", ["-m", "normal"], "constant"),
        ("x\n", [], "no rows"),
        ("", [], "empty"),
        (b"PK\x03\x04abc", [], "Save its table as CSV"),
    ],
)
def test_errors_name_the_cause(run, content, options, message):
    assert message in run(content, *options)


def test_the_decimal_mark_can_be_given(run):
    means = [
        run("a;x\nb;1,234\nc;2,500\n", "-m", "normal", "--decimal", mark, "--json")["params"]["mean"] for mark in ",."
    ]
    assert means == pytest.approx([1.867, 1867])


def test_empty_cells_are_counted(run):
    assert "2 rows with missing values left out" in run("a,x\nb,1\nc,\nd,NA\ne,4\n", "-m", "normal")


def test_labels(run):
    assert run("表\n裏\n表\n表\n", "-m", "Bernoulli(success='表')", "--json")["params"] == {"p": 0.75}
    assert run("ok\nTRUE\nFALSE\n", "-m", "bernoulli", "--json")["params"] == {"p": 0.5}
    assert run("size\n1\n2\n3+\n1\n", "-m", "categorical", "--json")["categories"] == ["1", "2", "3+"]
    assert "\x1b" not in run("a\n\x1b[2Jb\nc\n")


def test_weights_censoring_and_formulas(run):
    content = "t,failed,n,lo,hi\n2,yes,3,2,2\n5,no,1,5,\n3,yes,2,3,3\n7,yes,1,7,7\n"
    want = yudo.fit("weibull", yudo.Censored.right([2, 5, 3, 7], [1, 0, 1, 1]), weights=[3, 1, 2, 1]).loglik
    for options in (["-c", "T", "--event", "failed"], ["--lower", "lo", "--upper", "hi"]):
        assert run(content, *options, "--weights", "n", "-m", "weibull", "--json")["loglik"] == pytest.approx(want)
    regression = run("x,y\n1,2\n2,3\n3,7\n4,7\n", "-m", "Normal('~ x')", "--json")
    assert regression["params"]["mean.x"] == pytest.approx(np.polyfit([1, 2, 3, 4], [2, 3, 7, 7], 1)[0])
    assert len(run("x,y\n1,2\n2,3\n3,7\n4,7\n", "-m", "multivariate normal", "--json")["params"]["mean"]) == 2


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').getcwd()",
        "Normal(mean=open('f'))",
        "Normal(mean=1 + 1)",
        "Normal(**{'mean': 1})",
        "Normal(mean=lambda: 0)",
        "Normal(mean=x)",
        "Normal(mean=1" + "0" * 400 + ")",
        "Truncated(" * 50 + "Normal()" + ")" * 50,
        "[" * 5000,
        "Normal(\x00)",
        "",
    ],
    ids=lambda text: text[:25],
)
def test_model_text_is_never_evaluated(text):
    with pytest.raises(ValueError, match=r"model|Usage"):
        as_model(text)


def test_posterior(run):
    table = "clicked,x\n1,0.5\n1,2\n1,1\n1,3\n0,1.5\n"
    exact = run(table, "-c", "clicked", "-m", "Bernoulli(p=Beta(a=1, b=1))", "--json", command="posterior")
    assert (exact["mean"]["p"], exact["log_evidence"]) == pytest.approx((5 / 7, np.log(1 / 30)))
    options = ("-c", "clicked", "-m", "Bernoulli(p='~ x')", "--prior")
    text = run(table, *options, "p.x=Normal(0, 1)", command="posterior")
    assert "Normal(mean=0, sd=1)" in text
    assert text.count("(default)") == 1
    assert "NAME=TEXT" in run(table, *options, "Normal(0, 1)", command="posterior")
    assert "NAME=TEXT" in run(table, *options, "Normal(mean=0, sd=1)", command="posterior")


def test_deep_models_take_tables_arrays_and_folders_of_images(run, tmp_path):
    from PIL import Image

    rng, model = np.random.default_rng(0), ("--model", "VAE(epochs=1, hidden=4)", "--json")
    table = "id,x,kind\n" + "".join(f"{i},{rng.normal()},{'ab'[i % 2]}\n" for i in range(40))
    assert run(table, *model)["likelihoods"] == {"x": "gaussian", "kind": "categorical"}
    images = rng.integers(0, 256, (40, 3, 5), np.uint8)
    np.save(tmp_path / "images.npy", images)
    (tmp_path / "images").mkdir()
    for i, image in enumerate(images):
        Image.fromarray(image).convert("RGB" if i % 2 else "L").save(tmp_path / "images" / f"{i:02}.png")
    assert run(tmp_path / "images", *model)["history"] == run(tmp_path / "images.npy", *model)["history"]
    Image.new("L", (9, 9)).save(tmp_path / "images" / "odd.png")
    assert "odd.png is 9 × 9" in run(tmp_path / "images", *model)


def clean(run):
    return run("flow\n" + "\n".join(map(str, FLOWS)), "-m", "normal", "--json")["params"]


def test_workbooks_parquet_and_json_lines_read_as_a_clean_file(run, tmp_path):
    frame = pl.DataFrame({"Flow": [*FLOWS[:2], None, *FLOWS[2:]], "site": list("abcdef")})
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_ndjson(tmp_path / "a.jsonl")
    frame.write_json(tmp_path / "a.json")
    (tmp_path / "b.jsonl").write_text(frame.write_ndjson().replace("\n", "\r\n\r\n"), encoding="utf-16", newline="")
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("Empty")
        (sheet := book.add_worksheet("Data")).write(0, 1, "River flows, 2026")
        for i, row in enumerate([frame.columns, *frame.rows()]):
            sheet.write_row(i + 2, 1, row)
    for name in ("a.parquet", "a.jsonl", "a.json", "b.jsonl", "a.xlsx"):
        found = run(tmp_path / name, "-c", "flow", "-m", "normal", "--json")
        assert (found["params"], found["n_dropped"]) == (clean(run), 1)


def test_faults_in_other_formats_are_located(run, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("Old").write_column(2, 2, ["x", 1, 2, "oops", 4])
        book.add_worksheet("New").write_column(0, 0, [0.1234567890123456, 2, 4])
    assert "'Old', 'New'. Say which with --sheet" in run(tmp_path / "a.xlsx")
    assert "row 6 holds 'oops'" in run(tmp_path / "a.xlsx", "--sheet", "old")
    assert run(tmp_path / "a.xlsx", "--sheet", "New", "-m", "uniform", "--json")["params"]["low"] == 0.1234567890123456
    assert "line 4 holds 'oops'" in run('{"x": 1}\n\n{"x": 2}\n{"x": "oops"}\n{"x": 3}')
    assert "Line 2 is not one JSON object" in run('{"x": 1}\n{"x": 2\n{"x": 3}')
    assert "damaged" in run(b"PAR1" + bytes(100))
    assert "not a workbook" in run(b"PK\x03\x04" + bytes(100))


@pytest.mark.parametrize(
    "line",
    [
        *("7,2.5,b", '7,"2.5","a, b"', "7,,b", "7,NA,b", "7, 2.5 ,b", "", "7,-,b", '7,"1,234.5",b', '7,2.5,"a\nb"'),
        *("7,oops,b", "7,2,5,b", "7,-1,b", "7,2.5", "Total,9,", "7,2.5,表", "7,2.5,NA"),
    ],
)
@pytest.mark.parametrize("place", [1500, 2000])
def test_a_large_file_reads_as_a_small_one(run, monkeypatch, line, place):
    lines = [f"{i},{1 + i % 17 / 3},{'ab'[i % 2]}" for i in range(2000)]
    text = "\n".join(["A title", "", "id,x,g", *lines[:place], line, *lines[place:]]) + "\n\n"
    options = [("-c", "x", "-m", model, "--json") for model in ("gamma", "Exponential(rate='~ g')")]
    small = [run(text.encode("cp932"), *own) for own in options]
    for module in (files, delimited):
        monkeypatch.setattr(module, "HEAD_BYTES", 1024)
    assert [run(text.encode("cp932"), *own) for own in options] == small


def test_a_plain_large_file_is_never_read_whole(run, monkeypatch):
    monkeypatch.setattr(Path, "read_bytes", None)
    text = "x,note\r\n" + '1.5,"a, b"\r\n2.5,c\r\n,d\r\n' * 60_000
    found = run(text, "-m", "normal", "--json")
    assert (found["params"], found["n_dropped"]) == ({"mean": 2, "sd": pytest.approx(0.5)}, 60_000)


def test_the_report_stands_alone_and_keeps_text_as_text(run, tmp_path):
    name, page = "<script>alert(1)</script> 風速", tmp_path / "r.html"
    rows = "\n".join(f"{value:.3f},a" for value in yudo.Gamma(3, 2).sample(80, 0))
    run(f"{name},b\n{rows}\n,c", "-c", name, "--report", str(page), "--plot", str(tmp_path / "p.png"))
    html = page.read_text(encoding="utf-8")
    assert "<script" not in html
    assert "&lt;script&gt;alert(1)&lt;/script&gt; 風速" in html
    assert re.findall(r'(?:src|href)="(.{10})', html) == ["data:image"] * 2
    assert all(part in html for part in ("ΔAIC", "95% interval", "1 row was left out", "Anderson", "yudo fit "))
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_outputs_are_checked_before_the_work(run, tmp_path):
    assert "would be overwritten" in run("x\n1\n2", "--save", str(tmp_path / "data.csv"))
    assert "folder does not exist" in run("x\n1\n2", "--report", str(tmp_path / "no" / "r.html"))
    assert ".png" in run("x\n1\n2", "--plot", str(tmp_path / "p.doc"))


def test_a_saved_model_scores_and_samples(run, tmp_path):
    saved, new = tmp_path / "m.yudo", tmp_path / "new.csv"
    fitted = run(
        "t,e,x\n1,1,0\n2,0,1\n4,1,1\n3,1,0",
        "-c",
        "t",
        "--event",
        "e",
        "-m",
        "Exponential(rate='~ x')",
        "--save",
        str(saved),
    )
    assert "1 right-censored" in fitted
    new.write_text("X;T;E\n0;2,0;yes\n1;;no\n1;3,0;no\n")
    found = run(saved, str(new), "--json", command="score")
    assert found["score"] == pytest.approx([np.log(0.5) - 1, -0.5])
    assert (found["line"], found["n_dropped"]) == ([2, 4], 1)
    assert run(saved, str(new), command="score").startswith("line,loglik\n2,-1.693")
    assert "--data" in run(saved, command="sample")
    draws = run(saved, "-n", "3", "--seed", "1", "--data", str(new), command="sample").split()
    assert list(map(float, draws[1:])) == yudo.load(saved).sample(3, 1, data={"x": [0, 1, 1]}).tolist()


def test_samples_cannot_run_in_a_spreadsheet_or_a_terminal(run, tmp_path):
    saved = tmp_path / "m.yudo"
    run("=name\n" + "=1+1\n@cmd\n表\na\x1b[2J\n" * 3, "--save", str(saved))
    assert set(run(saved, "-n", "99", command="sample").split()) == {"'=name", "'=1+1", "'@cmd", "表", "a\\x1b[2J"}


def test_posteriors_and_deep_models_are_saved_too(run, tmp_path):
    saved, table = tmp_path / "m.yudo", "N,kind\n" + "".join(f"{i % 5},{'ab'[i % 2]}\n" for i in range(40))
    report = ("--report", str(tmp_path / "r.html"), "--save", str(saved))
    run(table, "-m", "Poisson(rate=Gamma(2, 1))", *report, command="posterior")
    assert run(saved, command="sample").startswith("rate\n")
    assert run(saved, "--predictive", command="sample").startswith("N\n")
    assert run(saved, str(tmp_path / "data.csv"), "--json", command="score")["n_obs"] == 40
    run(table, "-m", "VAE(epochs=1, hidden=4)", *report)
    assert re.fullmatch(r"N,kind\n(\d+,[ab]\n){10}", run(saved, command="sample"))
    (tmp_path / "data.csv").write_text("KIND,n\na,1\n")
    expected = yudo.load(saved).score({"N": [1], "kind": ["a"]})
    assert run(saved, str(tmp_path / "data.csv"), "--json", command="score")["score"] == expected.tolist()


@pytest.mark.parametrize("is_terminal", [True, False])
def test_long_work_shows_progress_only_on_a_terminal(monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(_progress, "_PATIENCE", 0.2)
    with _progress.progress("Waiting [bold]") as report:
        report(0.5, "")
        for display in _progress._displays:
            display._timer.join()
    assert ("Waiting [bold]" in screen.getvalue()) == is_terminal


def test_headings_above_the_header_are_skipped(run):
    assert run("Details,Values,\nid,x,site\n1,1,a\n2,3,b\n", "-m", "normal", "--json")["params"]["mean"] == 2


def test_a_glob_of_parquet_files_is_streamed(run, tmp_path):
    frame = pl.DataFrame(
        {"Time": FLOWS, "Failed": ["yes", "no", "Yes", "yes", "no"], "Top": [2e3, None, 3e3, 20, None]}
    )
    for name, rows in (("a", frame[:0]), ("b", frame[:2]), ("c", frame[2:])):
        rows.write_parquet(tmp_path / f"{name}.parquet")
    for options in (("-c", "time", "--event", "failed"), ("--lower", "time", "--upper", "top")):
        whole = run(frame.write_csv(), *options, "-m", "weibull", "--json")
        report = "--report", str(tmp_path / "r.html"), "--save", str(tmp_path / "m.yudo")
        streamed = run(tmp_path / "*.parquet", *options, "-m", "weibull", "--json", *report)
        assert streamed["params"] == pytest.approx(whole["params"], rel=1e-5)
        scores = run(tmp_path / "m.yudo", str(tmp_path / "*.parquet"), "--json", command="score")
        assert scores["loglik"] == pytest.approx(whole["loglik"])


@pytest.mark.parametrize(
    ("content", "column", "values"),
    [
        ("price\n£864\n£672\n£12\n".encode(), "price", [864, 672, 12]),
        (("p\n" + "¥100\n¥300\n" * 150).encode(), "p", [100, 300] * 150),
        ("price\n£100\n£200\n£5\n".encode("cp1252"), "price", [100, 200, 5]),
        ("Temp °C,Größe\n1,2\n3,5\n".encode("cp1252"), "temp °c", [1, 3]),
        ("値\n1\n2\n".encode("cp932"), "値", [1, 2]),
        ("x\n1\n2\n4\n".encode("utf-16-le"), "x", [1, 2, 4]),
        (",0\n0,1.5\n1,2.5\n", "0", [1.5, 2.5]),
        ("2020-01-01,5.1\n2020-01-02,6.2\n2020-01-03,7.3\n", "column2", [5.1, 6.2, 7.3]),
        ("NA\n1.5\n2.5\n", "column1", [1.5, 2.5]),
        ("x\nNA\n\nNA\n2.5\n3.5\n", "x", [2.5, 3.5]),
        ("x\ty\nr1\t1.5\t20\nr2\t2.5\t30\nr3\t1.1\t45\n", "y", [20, 30, 45]),
        ('"x" "y"\n"1" 1.5 20\n"2" 2.5 30\n', "y", [20, 30]),
        ("  x     y\n1.5  20.5\n2.5   3.1\n", "y", [20.5, 3.1]),
        ("# x y\n1.0e+00 2.0e+00\n3.0e+00 5.0e+00\n", "y", [2, 5]),
        ("# of claims,region\n1,a\n4,b\n", "# of claims", [1, 4]),
        ("x,tags\n1,a;b\n2,c;d\n4,e;f\n", "x", [1, 2, 4]),
        ("income\n1 200\n3 400\n", "income", [1200, 3400]),
        ("[\n 1.5,\n 2.5,\n 4\n]", "column1", [1.5, 2.5, 4]),
    ],
)
def test_every_value_of_an_odd_file_is_read_as_meant(run, content, column, values):
    found = run(content, "-c", column, "-m", "normal", "--json")
    assert (found["n_obs"], found["params"]["mean"]) == (len(values), pytest.approx(np.mean(values)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0\n100.5\n99.1\n101.2\n", "--header or --no-header"),
        ("2019,2020\n5,6\n7,8\n9,9\n", "--header or --no-header"),
        ("x y\n1 200.5\n2 300.1\n", "--delimiter ' '"),
        ("x,y\n1,2,5\n1,3,5\n", "more cells than the header"),
        ("name,x\na,2\nb,3\nTotal,5\nSource: ONS,\n", "Line 4 looks like a row of totals"),
        ("x\n<0.5\n<0.5\n<0.5\n1.2\n", "line 2 holds '<0.5'"),
        ("x\n" + "".join(f"{i}.5 kg\n" for i in range(9)), "plain numbers"),
        ("a,x\n" + "abcdef,1.5\n" * 100_000 + "q,1,234\nr\n", "more cells than the header"),
    ],
    ids=lambda value: value[:20],
)
def test_what_may_be_misread_is_refused(run, content, message):
    assert message in run(content)


def test_the_header_can_be_settled(run):
    counts = [
        run("0\n100.5\n99.1\n101.2\n", option, "-m", "normal", "--json")["n_obs"]
        for option in ("--header", "--no-header")
    ]
    assert counts == [3, 4]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("結果\n表\n裏\n表\n".encode("cp932"), ["表", "裏"]),
        ("grade\nA\nB\nA\n\nB\nA\nC\n5\nA\n", ["5", "A", "B", "C"]),
        ("z\n01\n1\n1.0\n", ["01", "1", "1.0"]),
        ("z\n100000000000000001\n100000000000000002\n", ["100000000000000001", "100000000000000002"]),
        ("z\nyes\nNA\nno\n", ["no", "yes"]),
        ("country\nZA\nNA\nBW\n", ["BW", "NA", "ZA"]),
    ],
)
def test_labels_are_neither_lost_nor_merged(run, content, labels):
    assert run(content, "-m", "categorical", "--json")["categories"] == labels


def test_scoring_reads_a_file_as_the_fitted_one_was_read(run, tmp_path):
    saved, new = tmp_path / "m.yudo", tmp_path / "new.csv"
    rows = "".join(f"{i * 7 % 6},{i * i % 7},{['01', '02', 'A3', 'B4', 'C5'][i % 5]}\n" for i in range(40))
    new.write_text("x,p,z\n1,2,02\n3,1,01\n")
    data = {"x": [1, 3], "p": [2, 1], "z": ["02", "01"]}
    for model, columns in (("categorical", ["z"]), ("Poisson(rate='~ z')", ["x"]), ("MultivariateNormal", ["x", "p"])):
        run(f"x,p,z\n{rows}", *(f"-c{name}" for name in columns), "-m", model, "--save", str(saved))
        expected = yudo.load(saved).score(columns, data).tolist()
        assert np.isfinite(expected).all()
        for order in ([], columns[::-1]):
            assert (
                run(saved, str(new), *(f"-c{name}" for name in order), "--json", command="score")["score"] == expected
            )
    run(f"x,p,z\n{rows}", "-cp", "-m", "Poisson(rate='~ (1|z)')", "--save", str(saved))
    assert run(saved, str(new), "--json", command="score")["group"] == ["01", "02"]
