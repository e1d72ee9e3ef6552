from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.protocol import parse_tokens
from w2vcli.readers.registry import find_sources


def read_batches(corpus, **options):
    return (batch for source in find_sources(corpus, ReaderOptions(**options)) for batch in source.read())


def read_source_lines(corpus, **options):
    """The records as sources give them, before any tokenising: texts, or token lists."""
    batches = list(read_batches(corpus, **options))
    lines = b"".join(batch.lines for batch in batches).split(b"\n")[:-1]
    return list(map(parse_tokens if any(batch.is_tokenized for batch in batches) else bytes.decode, lines))
