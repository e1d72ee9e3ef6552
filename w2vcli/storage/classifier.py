"""The datasets of a classifier in `model.weights.h5`."""

import json

import numpy as np

from w2vcli.model.classifier import StoredClassifier
from w2vcli.storage.arrays import Arrays

_HEADER, _ARRAY_PREFIX = "w2v/classifier/json", "w2v/classifier/arrays/"


def collect_classifier_arrays(classifier: StoredClassifier | None) -> Arrays:
    if classifier is None:
        return {}
    header = json.dumps({"kind": classifier.kind, "metadata": classifier.metadata}).encode()
    arrays = {_ARRAY_PREFIX + name: array for name, array in classifier.arrays.items()}
    return {_HEADER: np.frombuffer(header, np.uint8), **arrays}


def parse_classifier_arrays(arrays: Arrays) -> StoredClassifier | None:
    """Return the classifier in `arrays`, or None. Raises ValueError if its header is invalid."""
    if _HEADER not in arrays:
        return None
    try:
        header = json.loads(arrays[_HEADER][:].tobytes())
    except RecursionError:
        header = None
    match header:
        case {"kind": str(kind), "metadata": {"labels": list(labels)} as metadata} if all(
            isinstance(label, str) for label in labels
        ) and isinstance(metadata.get("summary", {}), dict):
            names = (name for name in arrays if name.startswith(_ARRAY_PREFIX))
            return StoredClassifier(kind, metadata, {name.removeprefix(_ARRAY_PREFIX): arrays[name] for name in names})
    raise ValueError(f"{_HEADER} does not describe a classifier")
