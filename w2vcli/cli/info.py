"""`w2v info`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

from w2vcli.cli import output
from w2vcli.cli.common import common_options
from w2vcli.paths import get_model_path


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@common_options
def info(as_json: bool, model: Path | None, quiet: bool) -> None:
    """Show a model's size, settings and loss.

    \b
    Example:
      w2v info -m w2v-model
    """
    from w2vcli.api.info import describe_model
    from w2vcli.model.corpus_metadata import EventTime

    description = describe_model(get_model_path(model))
    if as_json:
        output.write_stdout(output.format_json_line(description))
        return
    if description["training"] is None:
        description["training"] = "none yet"
    if description["unfinished"] is not None:
        description["unfinished"] = (
            f"{description['unfinished']:.0%} of a run is done; continue with `w2v train --resume`"
        )
    if description.pop("awaits_spelling"):
        description["ngrams"] = "none yet; fit them with `w2v train --resume`"
    for section in description["corpus"], description["training"]:
        if isinstance(section, dict) and section["latest_time"]:
            section["latest_time"] = str(EventTime(**section["latest_time"]))
    if classifier := description["classifier"]:
        classifier["labels"] = len(classifier["labels"])
    if isinstance(description["training"], dict) and description["training"].pop("pending_classifier"):
        description["classifier"] = "none yet; train it with `w2v train --resume`"
    output.print_table(dict(_iter_rows(description)).items())  # removes keys that the JSON has twice


def _iter_rows(description: Mapping[str, Any], section: str = "") -> Iterator[tuple[str, str]]:
    for name, value in description.items():
        if isinstance(value, dict):
            yield from _iter_rows(value, f"{name} " if name in ("corpus", "text", "classifier") else "")
        elif name == "group_by" and value:
            yield name, ", ".join(value)
        elif isinstance(value, list) and value:
            formatted_values = [f"{number:.3f}" for number in value]
            yield (
                f"{name} by epoch",
                " ".join(
                    formatted_values
                    if len(formatted_values) <= 10
                    else [*formatted_values[:3], "...", *formatted_values[-3:]]
                ),
            )
        elif value is not None and value != []:
            yield section + name, f"{value:g}" if isinstance(value, float) else str(value)
