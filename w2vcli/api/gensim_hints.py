"""Errors that name our equivalent of a gensim method, attribute or keyword."""

from collections.abc import Callable
from functools import wraps
from inspect import signature

_ATTRIBUTE_EQUIVALENTS = {
    "wv": "this object itself",
    "most_similar": "`similar(words, negative, n)`",
    "similar_by_word": "`similar(word)`",
    "similar_by_key": "`similar(word)`",
    "similar_by_vector": "`similar(vector)`",
    "most_similar_cosmul": '`analogy(a, b, c, method="mul")`',
    "most_similar_to_given": "`similar(word, n=1, among=words)`",
    "doesnt_match": "`outlier(words)`",
    "distance": "`1 - similarity(a, b)`",
    "key_to_index": "`index(word)`, or `word in vectors`",
    "get_index": "`index(word)`",
    "has_index_for": "`word in vectors`",
    "vocab": "`words` and `counts`",
    "index_to_key": "`words`",
    "index2word": "`words`",
    "get_vecattr": "`counts[vectors.index(word)]`",
    "vectors": "`table`",
    "syn0": "`table`",
    "vector_size": "`dim`",
    "get_vector": "`vector(word)`",
    "word_vec": "`vector(word)`",
    "get_mean_vector": "`text_vectors([text])`",
    "get_sentence_vector": "`text_vectors([text])`",
    "predict_output_word": "`predict(words)`",
    "evaluate_word_pairs": "`evaluate(file)`",
    "evaluate_word_analogies": "`evaluate(file)`",
    "save_word2vec_format": "`export(file)`",
    "build_vocab": "`w2vcli.build_vocab(corpus, model)`",
    "train": "`w2vcli.train(corpus, model, update=True)`",
}
_KEYWORD_EQUIVALENTS = {"topn": "n", "positive": "words", "restrict_vocab": "among"}


def check_gensim_attribute(name: str) -> None:
    """Raise AttributeError if `name` is an attribute of gensim's models."""
    if equivalent := _ATTRIBUTE_EQUIVALENTS.get(name):
        raise AttributeError(f"`{name}` is gensim's name. With a w2v Vectors object, use {equivalent}.")


def explain_gensim_keywords[**Parameters, Result](method: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Decorate `method` so that the TypeError for one of gensim's keywords names its own keyword."""

    @wraps(method)
    def call_method(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        for name in keywords:
            if (equivalent := _KEYWORD_EQUIVALENTS.get(name)) and equivalent in signature(method).parameters:
                raise TypeError(f"`{name}` is gensim's keyword. In `{method.__name__}`, it is `{equivalent}`.")
        return method(*arguments, **keywords)

    return call_method
