"""The layers and their row-sparse step. `test_keras_backends.py` runs this file on the other back ends."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests import planted
from tests.engines.kernel_steps import run_kernel
from w2vcli import keras as wk
from w2vcli.config.settings import resolve_settings
from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.engines.keras.backends import backend
from w2vcli.engines.keras.backends.lookups import RowGradient
from w2vcli.engines.keras.batches import Layout
from w2vcli.engines.keras.model import build_model, create_batch_inputs
from w2vcli.model.weights import Weights

import keras  # isort: skip

WORD_COUNT, DIM = 23, 6
LAYOUT = Layout(groups=2, tile=3, length=4, radius=2, neg=5)


def make_random_weights(seed=0):
    rng = np.random.default_rng(seed)
    return Weights(
        *(rng.normal(0, 0.4, shape).astype(np.float32) for shape in [(WORD_COUNT, DIM), (WORD_COUNT, DIM), WORD_COUNT])
    )


def make_random_batch(seed, words=WORD_COUNT):
    rng, shapes = np.random.default_rng(seed), LAYOUT.shapes
    run, noise = (rng.integers(words, size=shapes[name], dtype=np.int32) for name in ("words", "noise"))
    window = (rng.random(shapes["window"]) < 0.5).astype(np.float32)
    window[..., LAYOUT.radius] = window[0, 0] = 0
    return {"words": run, "centres": run[:, LAYOUT.radius : -LAYOUT.radius], "window": window, "noise": noise}


def count_examples(batch):
    """Keras's own step takes the mean loss, and ours the sum: its gradients are smaller by this factor."""
    return float(batch["window"].any(axis=-1).sum())


def make_model(layout, tables, optimizer, **settings):
    model = build_model(resolve_settings({"engine": "keras", "dim": DIM, **settings}), WORD_COUNT, layout)
    model.set_tables(tables)
    model.compile(optimizer)
    return model


def make_step_function(model):
    model.optimizer.build(model.trainable_variables)
    steps = backend.compile_steps(model)
    return lambda batch, rate: steps({name: part[None] for name, part in batch.items()}, np.float32([rate]))[0]


def assert_weights_close(tables, others):
    for table, other in zip(tables, others, strict=True):
        np.testing.assert_allclose(table, other, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("objective", planted.OBJECTIVES, ids=str)
def test_a_step_gives_the_cpu_kernels_weights(objective):
    settings = resolve_settings({**objective, "dim": DIM, "window": 3, "neg": 5, "sample": 0})
    ids = np.random.default_rng(3).integers(WORD_COUNT, size=(1, 14))
    ids[0, 5], ids[0, 8] = END_OF_RECORD, ids[0, 7]
    start = make_random_weights()._replace(bias=np.zeros(WORD_COUNT, np.float32))
    weights, totals, rates, steps = run_kernel(settings, ids, start.input, start.output, 0.1)
    assert any(set(negatives) & {centre for centre, _ in examples} for examples, negatives, _ in steps)

    layout = Layout(groups=1, tile=max(len(examples) for examples, *_ in steps), length=1, radius=3, neg=5)
    model = make_model(layout, start, wk.RowSGD(1.0, {"input": rates[0], "output": rates[1]}), **objective)
    step, step_totals = make_step_function(model), []
    for examples, negatives, _ in steps:
        shapes = layout.shapes.items()
        batch = {name: np.zeros(shape, "float32" if name == "window" else "int32") for name, shape in shapes}
        for run, (centre, window) in enumerate(examples):
            offsets = [0, 1, 2, 4, 5, 6][: len(window)]
            batch["words"][run, offsets], batch["window"][run, 0, offsets] = window, 1
            batch["words"][run, 3] = batch["centres"][run] = centre
        batch["noise"][:] = negatives
        step_totals.append(step(batch, 1.0)[:2])

    assert np.sum(step_totals, axis=0) == pytest.approx(totals[:2], rel=1e-4)
    assert_weights_close(model.get_tables(), weights)


def compute_reference_totals(tables, batch, skipgram, classic):
    """Example by example, from the definition."""
    totals = np.zeros(3)
    for run, position in np.ndindex(batch["centres"].shape):
        window = batch["words"][run, position + np.flatnonzero(batch["window"][run, position])]
        if len(window):
            centre = batch["centres"][run, position : position + 1]
            sources, targets = (centre, window) if skipgram else (window, centre)
            negatives = [word for word in batch["noise"][run // LAYOUT.tile, position] if word not in targets]
            hidden = tables.input[sources].sum(axis=0) / (1 if classic else len(sources))
            positive_scores, noise = (
                tables.output[words] @ hidden + tables.bias[words] for words in (targets, negatives)
            )
            weight = 1 if classic else 0.3 * len(targets)
            sigmoid = np.logaddexp(0, -positive_scores).sum() + weight * np.logaddexp(0, noise).sum()
            softmax = np.log(np.exp(positive_scores[0]) + np.exp(noise).sum()) - positive_scores[0]
            totals += (
                sigmoid if skipgram else softmax,
                len(targets),
                (positive_scores > noise.max(initial=-np.inf)).sum(),
            )
    return totals


@pytest.mark.parametrize("preset", [None, "classic"])
@pytest.mark.parametrize("arch", ["cbow", "skipgram"])
def test_runs_score_as_single_examples_do(arch, preset):
    loss = "softmax" if arch == "cbow" else "sigmoid"
    model = make_model(LAYOUT, make_random_weights(), "sgd", arch=arch, preset=preset, loss=loss)
    for batch in (
        make_random_batch(1),
        make_random_batch(2, words=2),
    ):  # with two words, some examples have no negative left
        expected = compute_reference_totals(make_random_weights(), batch, arch == "skipgram", preset)
        assert keras.ops.convert_to_numpy(model(batch)) == pytest.approx(expected, rel=1e-4)


class DenseAdam(keras.optimizers.Adam):
    """On TensorFlow, Keras squares the parts of a repeated row's gradient one by one, unless it is dense."""

    def update_step(self, gradient, variable, learning_rate):
        super().update_step(gradient + keras.ops.zeros(variable.shape), variable, learning_rate)


def test_row_adam_is_keras_adam_for_the_rows_it_touches():
    first = make_random_batch(1, words=8)
    optimizers = wk.RowAdam(0.01), DenseAdam(0.01, epsilon=1e-7 / count_examples(first))
    sparse, dense = (
        make_model(LAYOUT, make_random_weights(), optimizer_class, preset="classic") for optimizer_class in optimizers
    )
    for _ in range(3):
        logs = [model.train_on_batch(first, return_dict=True) for model in (sparse, dense)]
    assert_weights_close(sparse.get_tables(), dense.get_tables())
    assert logs[0] == pytest.approx(logs[1], rel=1e-4)

    before = sparse.get_tables()
    sparse.train_on_batch({name: part if name == "window" else part + 8 for name, part in first.items()})
    for old, new in zip(before, sparse.get_tables(), strict=True):
        np.testing.assert_array_equal(old[:8], new[:8])
        assert (old[8:16] != new[8:16]).any()


def build_extended_model(optimizer):
    """A table looked up through another, a dense layer with a penalty, and a layer with state."""
    keras.utils.set_random_seed(1)
    batch = create_batch_inputs(LAYOUT)
    classes = wk.Table(WORD_COUNT, initializer=keras.initializers.Constant(np.arange(WORD_COUNT) % 20), trainable=False)
    extra = wk.Table(20, DIM, "random_normal")(keras.ops.cast(classes(batch["centres"]), "int32"))
    inputs = wk.InputTable(WORD_COUNT, DIM, "random_normal")
    hidden = wk.Pool("sum")(inputs(batch["words"]), batch["window"]) + extra
    hidden = keras.layers.BatchNormalization()(keras.layers.Dense(DIM, kernel_regularizer="l2")(hidden))
    positive_scores = wk.CentreScores()(hidden, inputs(batch["centres"]))
    noise = wk.NoiseScores()(hidden, inputs(batch["noise"]))
    model = wk.Word2Vec(batch, wk.SigmoidLoss()(positive_scores, noise, wk.Masks()(batch)))
    model.compile(optimizer)
    return model


def test_an_extended_model_steps_as_keras_itself_steps_it():
    batch = make_random_batch(1)
    sparse = build_extended_model(wk.RowSGD(0.001, {"input": np.ones(WORD_COUNT)}, others=keras.optimizers.SGD(0.001)))
    dense = build_extended_model(keras.optimizers.SGD(0.001 * count_examples(batch)))
    start = sparse.get_weights()
    dense.set_weights(start)
    for model in sparse, dense, sparse, dense:
        model.train_on_batch(batch)
    assert_weights_close(sparse.get_weights(), dense.get_weights())
    assert sum((old != new).any() for old, new in zip(start, sparse.get_weights(), strict=True)) >= 7


@pytest.mark.parametrize("optimizer_class", [wk.RowSGD, wk.RowAdam])
def test_an_optimiser_does_not_track_the_models_variables(optimizer_class):
    """JAX would be handed such a table twice, and copy it at every step."""
    model = make_model(LAYOUT, make_random_weights(), optimizer_class(0.1))
    model.optimizer.build(model.trainable_variables)
    variables = [*model.variables, *model.optimizer.variables]
    assert len(set(map(id, variables))) == len(variables)


def test_a_frequent_row_of_an_extra_table_is_damped():
    table, optimizer = wk.Table(2), wk.RowSGD(1.0)
    ids = keras.ops.convert_to_tensor([0] * 1000 + [1] * 2)
    optimizer.update_rows(table.rows, [RowGradient(table.rows, ids, keras.ops.ones(1002))], 1.0)
    assert table.rows.numpy() == pytest.approx([-8, -2], rel=1e-3)


class LinearLoss(wk.Loss):
    def example_losses(self, true, noise, true_mask, noise_mask):
        return -keras.ops.sum(true, axis=-1)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="only TensorFlow runs steps concurrently")
def test_concurrent_steps_and_weight_decay_lose_no_update():
    inputs = create_batch_inputs(LAYOUT)
    scores = wk.InputTable(50_000, 1, "zeros")(inputs["centres"])
    model = wk.Word2Vec(inputs, LinearLoss()(scores, scores, (scores, scores)) + 0 * wk.Masks()(inputs)[0][0, 0])
    model.compile(wk.RowSGD(1.0, {"input": np.ones(1)}))
    model.optimizer.build(model.trainable_variables)
    run_steps, batch, step_count = backend.compile_steps(model), make_random_batch(1), 300
    batches = {name: np.repeat(part[None], step_count, axis=0) for name, part in batch.items()}

    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(run_steps, batches, np.ones(step_count, np.float32)) for _ in range(3)]
        while not all(future.done() for future in futures):
            model.apply_weight_decay(1.0)

    expected = 3 * step_count * np.bincount(batch["centres"].ravel(), minlength=50_000)
    np.testing.assert_array_equal(model.get_tables().input[:, 0], expected)


def test_a_model_and_its_optimiser_survive_saving():
    batch = make_random_batch(1)
    for optimizer in wk.RowSGD(0.1, {"input": np.full(WORD_COUNT, 0.5)}), wk.RowAdam(0.1):
        model = make_model(LAYOUT, make_random_weights(), optimizer, arch="skipgram", preset="classic")
        model.train_on_batch(batch)
        model.save("model.keras")
        loaded = keras.saving.load_model("model.keras")
        for candidate in model, loaded:
            candidate.train_on_batch(batch)
        assert_weights_close(loaded.get_tables(), model.get_tables())
