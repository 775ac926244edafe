"""What every benchmark shares: options, timing, saved results and tables."""

import importlib.util
import json
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from joblib import Parallel, delayed


@dataclass(frozen=True)
class Options:
    data: Path
    out: Path
    references: Path | None
    only: list[str] | None
    seeds: int
    n_jobs: int

    def reference(self, name: str) -> ModuleType | None:
        """Import an outside yardstick from the folder of references, if it is there."""
        path = self.references / f"{name}.py" if self.references else None
        if path is None or not path.exists():
            return None
        spec = importlib.util.spec_from_file_location(name, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.only is None or name in self.only]

    def map(self, function: Callable[..., Any], cases: Iterable[tuple]) -> list[Any]:
        """Run untimed work in parallel."""
        return Parallel(self.n_jobs, batch_size=1)(delayed(function)(*case) for case in cases)

    def remembered(self, name: str, compute: Callable[[], Any]) -> Any:
        """Save a long stage, so that a stopped run carries on. Delete the file to redo it."""
        path = self.out / "stages" / f"{name}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(compute()))
        return json.loads(path.read_text())

    def table(self, name: str, header: list[str], rows: Iterable[Iterable[Any]]) -> None:
        """Print a Markdown table, and save it."""
        lines = [header, ["---"] * len(header), *rows]
        cells = ((f"{x:.2f}" if isinstance(x, float) else str(x) for x in line) for line in lines)
        text = "".join(f"| {' | '.join(line)} |\n" for line in cells)
        print(f"\n{name}\n{text}", flush=True)
        self.out.mkdir(parents=True, exist_ok=True)
        (self.out / f"{name}.md").write_text(text)

    def figure(self, name: str, figure: Any) -> None:
        self.out.mkdir(parents=True, exist_ok=True)
        figure.savefig(self.out / f"{name}.png", dpi=110, bbox_inches="tight")


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start


def fastest(function: Callable[..., Any], *arguments: Any, repeats: int = 3) -> float:
    return min(timed(function, *arguments)[1] for _ in range(repeats))
