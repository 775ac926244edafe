"""Build the API reference from the docstrings: python docs/reference.py [folder]."""

import sys
import warnings
from pathlib import Path

from pdoc import doc, render

import skipqn

TOOLS = ["datasets", "diagnostics", "metrics", "model_selection", "plotting"]
FROM_SCIKIT_LEARN = {
    "fit_predict",
    "fit_transform",
    "get_feature_names_out",
    "score",
    "set_callbacks",
    "set_output",
}


def is_shown(member: doc.Doc) -> bool:
    if member.name in FROM_SCIKIT_LEARN or member.name == "__init__":
        return True
    is_routing = member.name.endswith("_request")
    return member.taken_from[0].startswith("skipqn") and bool(member.docstring) and not is_routing


def build(folder: Path) -> None:
    names = [skipqn.__name__, *(f"skipqn.{tool}" for tool in TOOLS)]
    modules = {name: doc.Module.from_name(name) for name in names}
    # pdoc leaves out what a class inherits from a private one, which is every method of an RBM.
    for module in modules.values():
        for cls in module.members.values():
            if isinstance(cls, doc.Class):
                cls.own_members = sorted(
                    filter(is_shown, cls.members.values()), key=lambda m: m.name
                )
                cls.inherited_members, cls.bases = {}, []
    render.configure(docformat="numpy", show_source=False, footer_text=skipqn.__version__)
    files = {f"{n.replace('.', '/')}.html": render.html_module(modules[n], modules) for n in names}
    files |= {"index.html": render.html_index(modules), "search.js": render.search_index(modules)}
    (folder / "skipqn").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    # The fields of LogPartition, whose __module__ is the package.
    warnings.filterwarnings("ignore", "Cannot determine where")
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "build" / "api"
    build(folder)
    print(f"Open {folder / 'index.html'}")
