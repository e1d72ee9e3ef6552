"""Run the CPU kernel on a chunk, and read back the examples and negatives that it drew."""

import numpy as np

from w2vcli.engines.cpu import CpuEngine
from w2vcli.engines.cpu.layout import NEGATIVE_LIFETIME
from w2vcli.model.weights import Weights
from w2vcli.training.chunks import Chunk
from w2vcli.training.engine import EngineConfig
from w2vcli.training.sampling import Sampling


def run_kernel(settings, ids, inputs, outputs, rate, seed=1, margin=0):
    """Return the new weights, the metrics, the row rates, and each step's (examples, negatives, uniform samples).

    `ids` has one row per segment. An example is (centre word, context words).
    """
    ids = np.ascontiguousarray(ids, np.int32)
    counts = np.bincount(ids[ids >= 0], minlength=len(inputs))
    engine = CpuEngine(
        EngineConfig(settings, len(inputs), ids.size, 1, Sampling(counts, settings), Weights(inputs, outputs))
    )
    metrics = engine.train(Chunk(ids, margin, seed, rate, rate), 0)
    thread = engine.thread_states[0]
    samples, step_count = thread.samples, int(thread.totals[2])
    words, record_ids = samples.words.tolist(), samples.record_ids

    def iter_examples(first, size, window_size, _):
        for centre in range(first, first + size):
            positions = range(centre - window_size, centre + window_size + 1)
            if window := [words[i] for i in positions if i != centre and record_ids[i] == record_ids[centre]]:
                yield words[centre], window

    def get_negatives(step):
        return samples.negatives.words[step * settings.neg // NEGATIVE_LIFETIME :][: settings.neg].tolist()

    def get_uniform_samples(step):
        return samples.uniform_samples[samples.steps[step, 3] :][: settings.neg]

    steps = [
        (list(iter_examples(*samples.steps[step])), get_negatives(step), get_uniform_samples(step))
        for step in range(step_count)
    ]
    return engine.take_snapshot()[0], metrics, (rate * thread.inputs.rates, rate * thread.outputs.rates), steps
