"""The examples in the manual run."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (code := "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(EXAMPLES[page], {})
    assert "nan" not in capsys.readouterr().out.split()
