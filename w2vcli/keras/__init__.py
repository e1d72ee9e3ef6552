"""Word2vec for Keras users: the layers, a model directory's batches, and loading and saving. See docs/keras.md."""

# ruff: noqa: E402  (Keras must be started quietly before anything imports it)
from w2vcli.engines.keras.startup import start_keras

start_keras()

from w2vcli.engines.keras.layers import (
    BiasTable,
    CentreScores,
    InputTable,
    Loss,
    Masks,
    NoiseScores,
    OutputTable,
    Pool,
    SigmoidLoss,
    SoftmaxLoss,
    Table,
    WindowScores,
)
from w2vcli.engines.keras.model import Word2Vec
from w2vcli.engines.keras.optimizers import RowAdam, RowOptimizer, RowSGD
from w2vcli.keras.pretrained import embedding, tokenizer
from w2vcli.keras.training import Batches, load_model, save

__all__ = [
    "Batches",
    "BiasTable",
    "CentreScores",
    "InputTable",
    "Loss",
    "Masks",
    "NoiseScores",
    "OutputTable",
    "Pool",
    "RowAdam",
    "RowOptimizer",
    "RowSGD",
    "SigmoidLoss",
    "SoftmaxLoss",
    "Table",
    "WindowScores",
    "Word2Vec",
    "embedding",
    "load_model",
    "save",
    "tokenizer",
]
