"""What every benchmark shares: options, timing, saved results and tables."""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed


@dataclass(frozen=True)
class Options:
    data: Path
    out: Path
    only: list[str] | None
    seeds: int
    n_jobs: int
    quick: bool
    device: str | None

    def chosen(self, names: Iterable[str], n_quick: int = 1) -> list[str]:
        """Return the names that were asked for. A quick run takes the first few."""
        if self.only is None:
            return list(names)[: n_quick if self.quick else None]
        return [name for name in names if name in self.only]

    def map(self, function: Callable[..., Any], cases: Iterable[tuple]) -> list[Any]:
        """Run untimed work in parallel."""
        return Parallel(self.n_jobs, batch_size=1)(delayed(function)(*case) for case in cases)

    def stage(self, function: Callable[..., Any], *case: Any) -> Any:
        """Return `function(options, *case)`, and save it, so that a stopped run carries on."""
        name = "-".join(map(str, [function.__module__.split(".")[-1], function.__name__, *case]))
        path = self.out / "stages" / f"{name}{'-quick' * self.quick}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(function(self, *case), default=float))
        return json.loads(path.read_text())

    def stages(self, function: Callable[..., Any], cases: Iterable[tuple]) -> list[Any]:
        """Run untimed stages in parallel."""
        return self.map(partial(self.stage, function), cases)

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


def thousandths(values: Iterable[float]) -> list[str]:
    return [f"{x:.3f}" for x in values]
