"""`w2v vocab` and `w2v cache`, and the options of every command that reads a corpus."""

import time
from pathlib import Path
from typing import Any

import click

from w2vcli.cli.common import common_options
from w2vcli.cli.options import SectionedCommand, create_click_options
from w2vcli.config.options import SourceOptions, VocabArguments
from w2vcli.log import escape_control_characters
from w2vcli.progress import Reporter, format_bytes
from w2vcli.readers import Location

CORPUS = click.types.FuncParamType(Location)
"""The type of an argument that names a corpus."""
reading_options = create_click_options(SourceOptions)


@click.command(cls=SectionedCommand)
@click.argument("corpus", nargs=-1, required=True, type=CORPUS)
@create_click_options(VocabArguments)
@common_options
def vocab(corpus: tuple[Location, ...], model: Path | None, **options: Any) -> None:
    """Count a corpus's words, and prepare it for training.

    A CORPUS is a file (text, JSON, CSV, TSV, xlsx or Parquet, compressed or not), a directory, a zip or tar archive,
    - for standard input, a MongoDB URI, or env:NAME for a variable that holds one of these.

    \b
    Examples:
      w2v vocab corpus.txt
      w2v vocab articles.jsonl.gz --field body --lower --phrases
      w2v vocab log.csv --field item --group-by user --order-by time --gap 30m
      w2v vocab mongodb://host/weixin --collection articles --field words
    """
    from w2vcli.api.vocab import build_vocab

    build_vocab(corpus, model, **options)


@click.command()
@click.option(
    "--clear", is_flag=True, help="Remove the compiled kernels, and every corpus that no unfinished run needs."
)
@click.option("--force", is_flag=True, help="With --clear: remove those of unfinished runs too.")
@common_options
def cache(clear: bool, force: bool, model: Path | None, quiet: bool) -> None:
    """List the encoded corpora in the cache, or remove them.

    Each line gives a corpus's size, the date of its last use, and its latest source. A corpus that is unused for
    30 days is removed automatically.

    \b
    Example:
      w2v cache --clear
    """
    from w2vcli.corpus.cache import get_corpora_path, list_entries, prune_cache
    from w2vcli.corpus.cache_metadata import format_source_names

    reporter = Reporter(quiet)
    if clear:
        from w2vcli.jit.cache import clear_kernels

        reporter.log_info(f"Freed {format_bytes(prune_cache(unused_days=0, keep_runs=not force) + clear_kernels())}.")
    entries = list_entries()
    for entry in entries:
        last_used = time.strftime("%Y-%m-%d", time.localtime(entry.get_last_used_time()))
        latest_origin = max(entry.read_metadata("origin"), key=lambda origin: origin["date"], default=None)
        columns = [
            format_bytes(entry.get_size()),
            last_used,
            format_source_names(latest_origin) if latest_origin else "",
            *(f"needed by an unfinished run, last seen in {directory}" for directory in entry.list_unfinished_runs()),
        ]
        click.echo("\t".join(map(escape_control_characters, columns)))
    total_bytes = sum(entry.get_size() for entry in entries)
    reporter.log_info(f"The cache in {get_corpora_path()} holds {format_bytes(total_bytes)}.")
