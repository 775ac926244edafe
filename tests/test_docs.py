"""The examples, the manual's code and an installed wheel all run."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_runs_and_reports(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path))
    output = capsys.readouterr().out
    assert re.search(r"\d\.\d", output)
    assert "nan" not in output


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page_has_working_links_and_code(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})


def test_a_wheel_installs_and_runs_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT / "skipqn", source / "skipqn", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in "setup.cfg", "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--target",
        tmp_path / "site",
    ]
    subprocess.run([*pip, source], check=True)  # builds a wheel, and installs that
    shutil.rmtree(source)
    code = "import skipqn.model_selection as m, skipqn; print(m.__file__)"
    code += "; skipqn.IPQNRBM(2).fit([[0, 1]])"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "site", text=True)
    assert str(tmp_path / "site") in output
