"""scikit-learn estimators for texts. A fitted one holds its model in memory, and can be pickled."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from w2vcli.api.training import train
from w2vcli.api.vectors import Vectors, get_keyed_vectors, load
from w2vcli.errors import UsageError
from w2vcli.inference.classification import CorpusClassifier
from w2vcli.model.weights import Floats
from w2vcli.paths import SAVED_FILES, StrPath
from w2vcli.progress import Reporter
from w2vcli.storage.directory import open_trained
from w2vcli.storage.writer import open_writer

__all__ = ["TextClassifier", "TextVectorizer"]


class _ModelFiles:
    """The files of a model directory. They are pickled as they are, so later releases can read them."""

    def __init__(self, model_directory: Path) -> None:
        self._contents = {
            path.name: path.read_bytes() for path in model_directory.iterdir() if path.name in SAVED_FILES
        }

    def __getstate__(self) -> dict[str, Any]:
        return {"_contents": self._contents}

    @cached_property
    def vectors(self) -> Vectors:
        with TemporaryDirectory(prefix="w2v-") as directory:
            for name, content in self._contents.items():
                Path(directory, name).write_bytes(content)
            return load(directory, quiet=True)

    @cached_property
    def classifier(self) -> CorpusClassifier:
        return CorpusClassifier(get_keyed_vectors(self.vectors).stored, self.vectors.model_directory, Reporter(True))


class _TextEstimator(BaseEstimator):
    def __init__(
        self,
        *,
        dim: int | None = None,
        window: int | None = None,
        epochs: int | None = None,
        min_count: int | None = None,
        arch: str | None = None,
        tokenizer: str | None = None,
        seed: int | None = None,
        threads: int | None = None,
        pretrained: StrPath | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.dim, self.window, self.epochs, self.min_count, self.arch = dim, window, epochs, min_count, arch
        self.tokenizer, self.seed, self.threads = tokenizer, seed, threads
        self.pretrained, self.options = pretrained, options

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_files")

    @property
    def vectors_(self) -> Vectors:
        """The fitted model, for queries such as `similar`."""
        check_is_fitted(self)
        return self._files.vectors

    def _get_training_options(self) -> dict[str, Any]:
        options = {name: value for name, value in self.get_params().items() if value is not None}
        return {**options.pop("options", {}), **options}

    def _train(self, corpus: Any, **options: Any) -> None:
        with TemporaryDirectory(prefix="w2v-") as directory:
            train(corpus, directory, **{"quiet": True, **self._get_training_options(), **options})
            self._files = _ModelFiles(Path(directory))


class TextVectorizer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _TextEstimator):
    """Trains word vectors on texts, and transforms each text into the weighted mean of its words' vectors.

    `X` is a list, array or series of strings, or of token lists.

    Args:
        dim, window, epochs, min_count, arch, tokenizer, seed, threads: As for `w2vcli.train`. None is its default.
        pretrained: A model directory. `fit` then copies its vectors, and trains nothing.
        options: Any other keywords of `w2vcli.train`.
    """

    def fit(self, X: Iterable[Any], y: Any = None) -> Self:
        """Train on the texts `X`, and return this estimator. `y` is ignored."""
        texts = _to_text_list(X)
        if self.pretrained is None:
            self._train(texts)
            return self
        if names := sorted(self._get_training_options().keys() - {"pretrained", "seed", "threads"}):
            raise UsageError(f"`pretrained` keeps that model's vectors, so `{names[0]}` does not apply.", "Omit it.")
        with TemporaryDirectory(prefix="w2v-") as directory:
            with open_writer(Path(directory)) as writer:
                writer.save(open_trained(Path(self.pretrained)))
            self._files = _ModelFiles(Path(directory))
        return self

    def transform(self, X: Iterable[Any]) -> Floats:
        """Return float32 vectors of shape (len(X), dim). A text without any known word gets zeros."""
        vectors: Floats = self.vectors_.text_vectors(_to_text_list(X))
        return vectors

    def fit_transform(self, X: Iterable[Any], y: Any = None) -> Floats:
        """Run `fit` and `transform`, reading `X` once."""
        return self.fit(texts := _to_text_list(X)).transform(texts)

    @property
    def _n_features_out(self) -> int:
        return self.vectors_.dim


class TextClassifier(ClassifierMixin, _TextEstimator):
    """The classifier of `w2v train --labels`, for one label per text.

    `X` is a list, array or series of strings, or of token lists.

    Args:
        dim, window, epochs, min_count, arch, tokenizer, seed, threads: As for `w2vcli.train`. None is its default.
        pretrained: A model directory whose vectors and tokenizer are copied instead of trained.
        options: Any other keywords of `w2vcli.train`.

    Attributes:
        classes_: The sorted distinct values of `y`, in the order of the columns of `predict_proba`.
    """

    def fit(self, X: Iterable[Any], y: ArrayLike) -> Self:
        """Train on the texts `X` and their labels `y`, of shape (len(X),), and return this estimator."""
        texts, labels = _to_text_list(X), column_or_1d(y, warn=True)
        check_consistent_length(texts, labels)
        check_classification_targets(labels)
        classes, indices = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise UsageError(f"A classifier needs at least 2 classes, but y has {len(classes)}.")
        # The model's labels are indices into `classes_`, so a class may be of any type.
        records = [{"text": text, "label": str(index)} for text, index in zip(texts, indices.tolist(), strict=True)]
        self._train(records, field="text", labels="label")
        self.classes_ = classes
        return self

    def predict(self, X: Iterable[Any]) -> NDArray[Any]:
        """Return the most probable class of each text, of shape (len(X),)."""
        class_indices, _ = self._rank_classes(X, 1)
        return self.classes_[class_indices[:, 0]]

    def predict_proba(self, X: Iterable[Any]) -> NDArray[np.float64]:
        """Return calibrated probabilities of shape (len(X), len(classes_))."""
        class_indices, ranked = self._rank_classes(X, None)
        probabilities = np.zeros((len(ranked), len(self.classes_)))
        np.put_along_axis(probabilities, class_indices, ranked, axis=1)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def _rank_classes(self, X: Iterable[Any], n: int | None) -> tuple[NDArray[np.intp], Floats]:
        """Return the indices and probabilities of each text's `n` most probable classes, or of all for None."""
        check_is_fitted(self)
        classifier = self._files.classifier
        selection = classifier.select_labels(n, 0.0)
        batches = classifier.iter_batches(_to_text_list(X), selection, False, None, {})
        predictions = [batch.predictions for batch in batches]
        label_ids = np.concatenate([np.empty(0, np.intp), *(labels.ids for labels, _ in predictions)])
        probabilities = np.concatenate([np.empty(0, np.float32), *(values for _, values in predictions)])
        class_indices = np.array(classifier.classifier.labels).astype(np.intp)[label_ids]
        return class_indices.reshape(-1, selection.max_count), probabilities.reshape(-1, selection.max_count)


def _to_text_list(texts: Any) -> list[Any]:
    if isinstance(texts, str | bytes | Path) or len(getattr(texts, "shape", ())) > 1:
        raise UsageError(
            f"X must be a one-dimensional sequence of texts, not a {type(texts).__name__}.",
            'Pass `["some text"]` for one text, or `frame["column"]` for a column.',
        )
    if hasattr(texts, "to_numpy") and hasattr(texts, "isna"):  # pandas has several markers for a missing value
        texts = texts.to_numpy(object, na_value="")
    items = texts.tolist() if isinstance(texts, np.ndarray) else texts
    return ["" if text is None or (isinstance(text, float) and np.isnan(text)) else text for text in items]
