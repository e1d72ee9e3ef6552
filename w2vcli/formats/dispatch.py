"""Select the export format, and call its writer."""

from pathlib import Path

from w2vcli.config.choices import EXPORT_FORMATS
from w2vcli.errors import UsageError
from w2vcli.formats import exporting
from w2vcli.inference.keyed_vectors import KeyedVectors
from w2vcli.inference.queries import iter_all_neighbours
from w2vcli.io.compression import split_extensions
from w2vcli.io.formats import FORMATS, choose_format
from w2vcli.io.output import open_output
from w2vcli.messages import Option

_FORMAT_OF_EXTENSION = {
    extension: name for name in EXPORT_FORMATS if name in FORMATS for extension in FORMATS[name].extensions
}
_DEFAULT_NEIGHBOUR_COUNT = 10


def export_vectors(
    keyed_vectors: KeyedVectors, path: Path, format: str | None, n: int | None, force: bool
) -> dict[str, str]:
    """Write `format`, or the one that `path` names. Returns the words that it cannot hold, with their replacements."""
    words, flat_index = keyed_vectors.words, keyed_vectors.flat_index
    format = format or _FORMAT_OF_EXTENSION.get(split_extensions(path.name)[0])
    if format is None or format not in EXPORT_FORMATS:
        raise UsageError(
            f"Cannot determine the export format of {path}.",
            t"Set {Option('format')} to one of: {', '.join(EXPORT_FORMATS)}.",
        )
    if n is not None and format != "neighbours":
        raise UsageError(
            t"{Option('n')} is the number of neighbours per word.",
            t"Omit it, or pass {Option('format', 'neighbours')}.",
        )
    if format == "neighbours":
        from w2vcli.formats.tabular import write_neighbours

        with keyed_vectors.reporter.track_progress("Searching", "words", len(words)) as on_progress:
            write_neighbours(
                path, words, iter_all_neighbours(keyed_vectors, n or _DEFAULT_NEIGHBOUR_COUNT), on_progress, force
            )
    elif format == "parquet":
        from w2vcli.formats.tabular import write_vocabulary_vectors

        choose_format(path, ["parquet"], default="parquet")  # rejects the names of the other table formats
        is_inferred = keyed_vectors.model.provenance.is_inferred if keyed_vectors.model.attributes else None
        write_vocabulary_vectors(path, words, keyed_vectors.counts, flat_index, force, is_inferred)
    elif format == "keras":
        if path.suffix != ".keras":
            raise UsageError("Keras loads only files whose names end in .keras.", f"Name it {path.stem}.keras.")
        with open_output(path, ["keras"], force=force) as output:
            from w2vcli.engines.keras.export import export_keras

            export_keras(words, flat_index[:], output.temporary_path)
    elif format == "projector":
        return exporting.write_projector(path, words, flat_index, force)
    else:
        return exporting.write_word2vec(path, format, words, flat_index, force)
    return {}
