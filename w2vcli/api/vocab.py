"""The public `build_vocab` function."""

from typing import Any

from w2vcli.config.fields import select_options, set_signature_from
from w2vcli.config.options import CorpusOptions, VocabArguments
from w2vcli.corpus.loader import read_corpus
from w2vcli.model.model import TrainedModel
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.paths import StrPath, get_model_path
from w2vcli.progress import Reporter
from w2vcli.storage.overwrite import log_discarded_classifier, merge_vocabulary
from w2vcli.storage.writer import open_writer


@set_signature_from(VocabArguments)
def build_vocab(corpus: Any, model: StrPath | None = None, *, force: bool = False, **options: Any) -> Vocabulary:
    """Read a corpus once, save its vocabulary in a model directory, and cache the encoded corpus for `train`.

    The keywords are the flags of `w2v vocab`, such as `min_count=1`.

    Args:
        corpus: A path or a URI, a list of `pathlib.Path`s, or any iterable of texts or token lists.
        model: The model directory. The default is `$W2V_MODEL`, or else `w2v-model`.

    Returns:
        The `Vocabulary`, with `words` and their `counts` (word_count,), most frequent first.

    Raises:
        UsageError: If an option is invalid, or conflicts with another.
        W2VError: If the corpus cannot be read, or stored weights would be lost without `force`.
    """
    model_directory, reporter = get_model_path(model), Reporter(options.get("quiet", False))
    with open_writer(model_directory) as writer:
        corpus_options = select_options(CorpusOptions, options)
        new_model, _ = read_corpus(corpus, corpus_options, model_directory, reporter, preset=options.get("preset"))
        merged_model, keep_checkpoint = merge_vocabulary(model_directory, new_model, force)
        if isinstance(merged_model, TrainedModel):
            reporter.log_info("The vocabulary is unchanged, so the trained weights stay.")
        if force and merged_model.classifier is None:
            log_discarded_classifier(model_directory, reporter)
        writer.save(merged_model, keep_checkpoint=keep_checkpoint)
    return merged_model.vocabulary
