"""The command line: parse, call, print. A command imports what it needs when it runs."""

import click

from w2vcli.cli.common import CommandGroup
from w2vcli.version import __version__


@click.group(cls=CommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="w2v")
def main() -> None:
    """Train word2vec vectors, and use them.

    \b
    Example:
      w2v vocab corpus.txt
      w2v train --arch cbow --neg 16
      w2v similar 科学
    """


# Each command's name, and its function in this package.
main.add_section("Make a model", {"vocab": "vocab:vocab", "train": "train:train", "import": "files:import_"})
main.add_section(
    "Ask about words",
    {
        "similar": "queries:similar",
        "analogy": "queries:analogy",
        "similarity": "queries:similarity",
        "axis": "axis:axis",
        "outlier": "queries:outlier",
        "predict": "queries:predict",
        "query": "prompt:query",
    },
)
main.add_section(
    "Work with texts",
    {
        "search": "texts:search",
        "contexts": "contexts:contexts",
        "vector": "texts:vector",
        "classify": "classify:classify",
    },
)
main.add_section(
    "Judge a model",
    {"eval": "evaluation:evaluate", "compare": "compare:compare", "plot": "files:plot", "info": "info:info"},
)
main.add_section("Explore", {"map": "maps:map_", "cluster": "maps:cluster"})
main.add_section("Work with logs and graphs", {"recommend": "recommend:recommend"})
main.add_section("Files", {"export": "files:export", "cache": "vocab:cache"})
