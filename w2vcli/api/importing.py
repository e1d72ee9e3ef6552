"""Import other tools' vector files."""

from pathlib import Path

import numpy as np

from w2vcli.config.fields import validate_options
from w2vcli.config.options import SourceOptions
from w2vcli.config.validation import validate_optional_count
from w2vcli.model.model import History, TrainedModel
from w2vcli.model.provenance import Provenance
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.model.weights import Weights
from w2vcli.paths import StrPath, get_model_path
from w2vcli.progress import Reporter


def import_vectors(
    file: StrPath,
    model: StrPath | None = None,
    *,
    encoding: str = "utf-8",
    limit: int | None = None,
    spelling: bool | None = None,
    field: str | int | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    force: bool = False,
    quiet: bool = False,
) -> None:
    """Create a model directory from a file of vectors.

    Args:
        file: A word2vec, GloVe, fastText or gensim file; a table of words and vectors in CSV, TSV, xlsx, Parquet, JSON
            or JSONL; an npz file with a matrix and its ids; or the directory of a projector export. It may be
            compressed. A supervised fastText model keeps its classifier.
        model: The model directory. Defaults to `$W2V_MODEL`, or else `./w2v-model`.
        encoding: The encoding of the words.
        limit: Import only this many rows.
        spelling: True fits subword vectors for unknown words. None keeps those of a fastText model. False has none.
        field: The name or 1-based number of a table's column of words. Detected by default.
        delimiter: A table's delimiter. Detected by default.
        header: Whether a table's first row names its columns. Detected by default.
        sheet: The sheet of a workbook that has several.
        force: Replace the weights or the unfinished run in `model`.
        quiet: Log no progress or messages.

    Raises:
        UsageError: An option has an invalid value.
        W2VError: The file is malformed or its layout is ambiguous, or `model` has weights and `force` is false.
    """
    from w2vcli.formats.importing import read_vectors
    from w2vcli.io.tables import TableOptions
    from w2vcli.storage.overwrite import check_can_discard_weights
    from w2vcli.storage.writer import open_writer

    limit, field = validate_optional_count(limit, "limit"), None if field is None else str(field)
    layout = validate_options(SourceOptions, {"delimiter": delimiter, "header": header, "sheet": sheet})
    options = TableOptions(encoding=encoding, **layout)
    model_directory, reporter = get_model_path(model), Reporter(quiet)
    with open_writer(model_directory) as writer:
        check_can_discard_weights(model_directory, force)
        with reporter.track_progress("Importing", "words") as on_progress:
            vector_file = read_vectors(Path(file), options, field=field, limit=limit, on_progress=on_progress)
        words, vectors, warnings, subwords, counts, output, classifier = vector_file
        weights, provenance = Weights(vectors), Provenance.create_imported(len(words))
        if output and counts is not None:
            weights = Weights(vectors, output.matrix, np.zeros(len(words), np.float32))
            tokens = np.full(len(words), counts.sum(dtype=float), np.float32)
            provenance = Provenance(counts, tokens, tokens, output.negative_rates)
        imported = TrainedModel(
            Vocabulary.from_words(words, [0] * len(words) if counts is None else counts),
            weights=weights,
            history=History("imported"),
            provenance=provenance,
            classifier=classifier,
            subwords=None if spelling is False else subwords,
        )
        if spelling and not subwords:
            from w2vcli.subwords.fit import fit_subwords

            if not (imported := fit_subwords(imported, always=True)).subwords:
                warnings += ("No subword vectors were fitted: the words share no informative n-gram.",)
        writer.save(imported)
    for warning in warnings:
        reporter.log_warning(warning)
    contents = f"{len(words):,} words of {vectors.shape[1]} dimensions"
    if classifier:
        contents += f" and a classifier of {len(classifier.metadata['labels']):,} labels"
    reporter.log_info(f"Imported {contents} into {model_directory}.")
