"""`w2v train`."""

from pathlib import Path
from typing import Any

import click

from w2vcli.cli.common import common_options
from w2vcli.cli.options import SectionedCommand, create_click_options
from w2vcli.cli.vocab import CORPUS
from w2vcli.config.options import TrainArguments


@click.command(cls=SectionedCommand)
@click.argument("corpus", nargs=-1, type=CORPUS)
@create_click_options(TrainArguments)
@common_options
def train(corpus: tuple[str, ...], model: Path | None, **options: Any) -> None:
    """Train vectors on what `vocab` read, or on CORPUS.

    With --labels, it then trains a classifier for `w2v classify`.
    Ctrl-C saves a checkpoint, and --resume continues from it.

    \b
    Examples:
      w2v train --arch cbow --neg 16
      w2v train corpus.txt --arch skipgram --dim 300
      w2v train more.txt --update
      w2v train news.csv --field title --labels topic
    """
    from w2vcli.api.training import train

    train([*corpus] or None, model, **options)
