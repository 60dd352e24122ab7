"""Figures, the rows that judge them, and the Markdown that docs/performance.md holds."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

HEADER = "| Work | mcagent | Beside | Ratio | Target | Result |\n|---|---|---|---|---|---|"


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Figure:
    """The samples of one quantity. `unit` is "s", "MB" (a million bytes), or any word."""

    samples: Sequence[float]
    unit: str = "s"

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __str__(self) -> str:
        scale, unit = (1000, "ms") if self.unit == "s" and self.median < 1 else (1, self.unit)
        median, low, high = (rounded(value * scale)
                             for value in (self.median, min(self.samples), max(self.samples)))
        return f"{median} {unit}".strip() + (f" ({low}–{high})" if low != high else "")


@dataclass(frozen=True)
class Row:
    """`at_most` bounds the ratio of the medians or, with no `theirs`, our median. None sets no target."""

    work: str
    ours: Figure
    beside: str = ""
    theirs: Figure | None = None
    at_most: float | None = None

    @property
    def score(self) -> float:
        return self.ours.median / (self.theirs.median if self.theirs else 1)

    def __str__(self) -> str:
        beside, ratio, target, result = self.beside, "", "", ""
        if self.theirs:
            beside = f"{self.beside}: {self.theirs}"
            ratio = f"{self.score:.2f}" if self.score >= 0.1 else f"{self.score:.2g}"
        if self.at_most is not None:
            target = f"≤ {self.at_most:g}" if self.theirs else f"≤ {Figure([self.at_most], self.ours.unit)}"
            result = "met" if self.score <= self.at_most else "**missed**"
        return f"| {self.work} | {self.ours} | {beside} | {ratio} | {target} | {result} |"
