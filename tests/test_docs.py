"""The examples, the manual's code, the API reference and the distributions all work."""

import re
import runpy
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from matplotlib import pyplot as plt

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FOLDERS = "benchmarks", "docs", "examples", "skipqn", "tests"
FILES = (
    "CHANGELOG.md",
    "LICENSE",
    "MANIFEST.in",
    "README.md",
    "conftest.py",
    "pyproject.toml",
    "run",
    "setup.cfg",
)


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """An empty folder, but for the data that the manual reads."""
    shutil.copytree(ROOT / "examples" / "data", tmp_path / "examples" / "data")
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.usefixtures("workplace")
@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_runs_and_reports(path, capsys):
    runpy.run_path(str(path))
    output = capsys.readouterr().out
    assert re.search(r"\d\.\d", output)
    assert "nan" not in output


@pytest.mark.usefixtures("workplace")
@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page_has_working_code(page):
    text = page.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page_has_working_links(page):
    text = page.read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_every_page_and_example_is_linked():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    for path in [*ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")]:
        assert f"{path.parent.name}/{path.name})" in text, path.name


def test_the_reference_shows_inherited_methods(tmp_path):
    pytest.importorskip("pdoc")
    subprocess.run([sys.executable, ROOT / "docs" / "reference.py", tmp_path], check=True)
    page = (tmp_path / "skipqn.html").read_text(encoding="utf-8")
    for name in "IPQNRBM.fit", "CDRBM.impute", "HFRBM.fit_transform", "RBMClassifier.predict":
        assert f'id="{name}"' in page
    assert "Number of hidden units" in page
    assert (tmp_path / "skipqn" / "metrics.html").exists()


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_the_sdist_is_whole_and_installs_a_wheel_that_runs(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in FILES:
        shutil.copy(ROOT / name, source)
    needed = files_in(source)
    subprocess.run([sys.executable, "-m", "build", "--sdist", "-o", tmp_path, source], check=True)
    shutil.rmtree(source)
    (sdist,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        assert needed <= {name.partition("/")[2] for name in archive.getnames()}

    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-cache-dir"]
    subprocess.run([*pip, "--target", site, sdist], check=True)  # builds a wheel, and installs that
    assert {name for name in needed if name.startswith("skipqn/")} <= files_in(site)
    code = "import skipqn.model_selection as m, skipqn; print(m.__file__)"
    code += "; skipqn.IPQNRBM(2).fit([[0, 1]])"
    assert str(site) in subprocess.check_output([sys.executable, "-c", code], cwd=site, text=True)
