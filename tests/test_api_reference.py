"""`docs/api.md`, which `python -m tests.test_api_reference` generates from the public docstrings."""

import inspect
import re
from annotationlib import Format
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name

REFERENCE_PATH = Path(__file__).parents[1] / "docs" / "api.md"
REGENERATE_COMMAND = "python -m tests.test_api_reference"
RESULT_TYPES = [
    "w2vcli.inference.keyed_vectors.Match",
    "w2vcli.inference.bootstrap.BootstrapMatch",
    "w2vcli.inference.bootstrap.Estimate",
    "w2vcli.inference.text_search.Hit",
    "w2vcli.inference.concordance.Context",
    "w2vcli.analysis.groups.comparison.GroupDifference",
    "w2vcli.analysis.groups.comparison.GroupUse",
    "w2vcli.analysis.clustering.Cluster",
    "w2vcli.maps.page.MapPage",
    "w2vcli.inference.text_encoder.RecordVectors",
    "w2vcli.inference.classification.Classification",
    "w2vcli.inference.classification.LabelScore",
    "w2vcli.classification.metrics.ClassifierEvaluation",
    "w2vcli.model.model.History",
    "w2vcli.analysis.axis.AxisScore",
    "w2vcli.analysis.axis_records.RecordScore",
    "w2vcli.analysis.axis_records.GroupScore",
    "w2vcli.analysis.weat.WeatResult",
    "w2vcli.analysis.comparison.Change",
    "w2vcli.evaluation.results.Evaluation",
    "w2vcli.evaluation.results.TaskEvaluation",
]
MAX_LISTED_KEYWORDS = 12


def list_exports(module_name):
    module = resolve_name(module_name)
    return [(name, getattr(module, name)) for name in module.__all__ if not name.startswith("_")]


def list_members(cls):
    """The documented methods and properties that `cls` itself defines."""
    member_types = (property, cached_property, type(list_members))
    return [
        (name, member)
        for name, member in vars(cls).items()
        if isinstance(member, member_types) and member.__doc__ and (name[0] != "_" or name == "__getitem__")
    ]


def list_sections():
    vectors = resolve_name("w2vcli.api.vectors.Vectors")
    return {
        "w2vcli": list_exports("w2vcli"),
        "Vectors": [("Vectors", vectors)],
        "Results": [(name.rpartition(".")[2], resolve_name(name)) for name in RESULT_TYPES],
        "w2vcli.keras": list_exports("w2vcli.keras"),
        "w2vcli.sklearn": list_exports("w2vcli.sklearn"),
    }


def get_parameters(value):
    if isinstance(value, property | cached_property):
        return None
    parameters = inspect.signature(value, annotation_format=Format.FORWARDREF).parameters.values()
    return [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]


def format_signature(value):
    if (parameters := get_parameters(value)) is None:
        return ""
    if len(parameters) > MAX_LISTED_KEYWORDS:
        parameters = [parameter for parameter in parameters if parameter.kind < parameter.KEYWORD_ONLY]
        parameters.append(inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD))
    return str(inspect.Signature(parameters))


def format_docstring(value):
    """Convert a Google-style docstring to Markdown. Generated option lists are in docs/cli.md."""
    text = inspect.cleandoc(value.__doc__).partition("Keyword arguments (")[0].strip()
    text = re.sub(r"(?m)^(Args|Attributes|Returns|Yields|Raises):$", r"*\1*\n", text)
    text = re.sub(r"(?m)^    (\*{0,2}\w+): ", r"- `\1`: ", text)
    return re.sub(r"(?m)^ {4,}", "  ", text)


def format_entry(name, value, heading_level=3):
    entry = f"{'#' * heading_level} `{name}{format_signature(value)}`\n\n{format_docstring(value)}\n"
    members = list_members(value) if inspect.isclass(value) else []
    return "\n".join([entry, *(format_entry(f"{name}.{key}", member, 4) for key, member in members)])


def build_reference():
    parts = [
        f"# API reference\n\nGenerated from the docstrings by `{REGENERATE_COMMAND}`. The `**options` are the flags of "
        "the [command line](cli.md), with `_` for `-`.\n"
    ]
    for title, entries in list_sections().items():
        parts += [f"## {title}\n", *(format_entry(name, value) for name, value in entries)]
    return "\n".join(parts)


def test_api_reference_is_current():
    assert REFERENCE_PATH.read_text("utf-8") == build_reference(), f"docs/api.md is stale: run `{REGENERATE_COMMAND}`"


def test_public_docstrings_name_every_parameter():
    vectors = resolve_name("w2vcli.api.vectors.Vectors")
    functions = [entry for entry in list_exports("w2vcli") if inspect.isfunction(entry[1])] + list_members(vectors)
    undocumented = [
        f"{name}({parameter.name})"
        for name, function in functions
        for parameter in get_parameters(function) or []
        if not re.search(rf"\b{parameter.name}\b", function.__doc__)
    ]
    assert not undocumented


if __name__ == "__main__":
    REFERENCE_PATH.write_text(build_reference(), "utf-8")
