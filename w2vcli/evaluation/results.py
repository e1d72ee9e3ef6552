"""The results of evaluations. The fields are the keys of `w2v eval --json`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Section:
    """`score` is None if too few items were scored to give one. An item is `covered` if all its words have vectors."""

    name: str
    score: float | None
    covered: int
    total: int


@dataclass(frozen=True)
class Evaluation:
    """A file's `score`: Spearman's rho for `kind` "pairs", and the accuracy for "analogies" and "outliers"."""

    file: str
    kind: str
    score: float | None
    covered: int
    total: int
    sections: list[Section] = field(default_factory=list)


@dataclass(frozen=True)
class TaskEvaluation:
    """The model's `score` on all `total` records: precision for `kind` "labels", and the hit rate for "next"."""

    file: str
    kind: str
    score: float
    covered: int
    total: int
    n: int
    """The number of neighbours or predictions per record."""
    methods: dict[str, dict[str, float]]
    """The metrics of "model", and then of each baseline."""
    differences: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    """For "next", by baseline and metric: the model's `difference` from it, and its 95% interval `low` to `high`."""
