"""One training step, written plainly in float64. Every engine must match it."""

import numpy as np


def run_step(inputs, outputs, examples, negatives, settings, input_rates, output_rates, uniform_samples=None):
    """Update `inputs` and `outputs` in place, and return the summed loss and the number of targets.

    `examples` are (centre word, context words), and share `negatives`. The rates are per row. An engine that
    importance-samples the negatives passes its `uniform_samples`.
    """
    loss, target_count, scored, negative_gradients = 0.0, 0, [], np.zeros(len(negatives))
    for centre, context in examples:
        sources, targets = ([centre], list(context)) if settings.is_skipgram else (list(context), [centre])
        hidden = inputs[sources].astype(float).mean(axis=0)
        words = targets + list(negatives)
        scores = outputs[words].astype(float) @ hidden
        labels = np.arange(len(words)) < len(targets)
        mask = labels | ~np.isin(words, targets)
        if settings.loss == "softmax":
            probabilities = mask * np.exp(scores) / (mask @ np.exp(scores))
            gradients = labels - probabilities
            loss -= np.log(probabilities[0])
        else:
            weights = mask * np.where(labels, 1.0, 0.3 * len(targets) if settings.is_skipgram else 1.0)
            gradients = weights * (labels - 1 / (1 + np.exp(-scores)))
            loss += weights @ np.logaddexp(0, np.where(labels, -scores, scores))
        target_count += len(targets)
        negative_gradients -= gradients[~labels]
        scored.append((sources, hidden, words, gradients))

    factors = 1.0 if settings.is_skipgram else compute_selection_factors(negative_gradients, uniform_samples)
    input_change, output_change = np.zeros(inputs.shape), np.zeros(outputs.shape)
    for sources, hidden, words, gradients in scored:
        gradients[-len(negatives) :] *= factors
        for word, gradient in zip(words, gradients, strict=True):
            output_change[word] += gradient * hidden
            for source in sources:
                input_change[source] += gradient * outputs[word]
    inputs += np.reshape(input_rates, (-1, 1)) * input_change
    outputs += np.reshape(output_rates, (-1, 1)) * output_change
    return loss, target_count


def compute_selection_factors(gradients, uniform_samples):
    """Return the factor for each negative's gradients. Its expectation over `uniform_samples` is 1."""
    if uniform_samples is None or len(gradients) <= 8 or not gradients.any():
        return 1.0
    probabilities = np.clip(gradients / gradients.sum() * max(8, len(gradients) // 2), 1e-300, 1)
    return (uniform_samples < probabilities) / probabilities
