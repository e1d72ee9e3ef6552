"""Choose hyperparameters by cross-validation on one chunk."""

from collections.abc import Callable
from concurrent.futures import Executor
from itertools import batched, product
from typing import NamedTuple

import numpy as np

from w2vcli.classification.calibration import Calibration, fit_calibration
from w2vcli.classification.feature_space import FeatureSpace
from w2vcli.classification.solver import FeatureStatistics, HeldOutScores, Hyperparameters, Solver, Split

_FOLD_COUNT = 5
# Folds are added until this many records are held out. A larger dataset is calibrated later, and so needs fewer.
_TARGET_HELD_OUT_COUNT, _LARGE_DATASET_HELD_OUT_COUNT = 4000, 2000
_MIN_TUNING_RECORD_COUNT = 50
_MIN_IMPROVEMENT = 0.003  # of the loss: a smaller one is mostly noise, and does not carry over to a larger dataset
_GRID = {
    "vector_weight": (0.0, 0.25, 0.5, 1.0, 2.0),
    "relevance_exponent": (0.0, 0.5, 1.0),
    "cost": (0.01, 0.04, 0.16, 0.64, 2.56, 10.24),
    "character_fraction": (0.0, 0.25, 0.5, 0.75),
}


class Trial(NamedTuple):
    """A choice of hyperparameters, and its results on held-out records."""

    hyperparameters: Hyperparameters
    epoch_count: int
    calibration: Calibration
    loss: float
    accuracy: float | None
    """The fraction of held-out records whose top label is correct."""
    held_out_count: int


def evaluate_trial(
    hyperparameters: Hyperparameters, epoch_count: int, held_out: HeldOutScores, is_multilabel: bool
) -> Trial:
    calibration, loss = fit_calibration(*held_out, is_multilabel)
    is_correct = np.take_along_axis(held_out.targets, held_out.scores.argmax(axis=1, keepdims=True), axis=1)
    return Trial(hyperparameters, epoch_count, calibration, loss, float(is_correct.mean()), len(is_correct))


def tune_hyperparameters(
    space: FeatureSpace, is_multilabel: bool, seed: int, executor: Executor, on_epoch: Callable[[], None]
) -> Trial:
    """Search along each axis of the grid in turn for the least calibrated log loss. `space` must have one chunk."""
    chunk, splits, held_out_count = space.dataset[0], [], 0
    target_count = _TARGET_HELD_OUT_COUNT if len(space.dataset) == 1 else _LARGE_DATASET_HELD_OUT_COUNT
    for fold in range(_FOLD_COUNT):
        is_held_out = (split := Split(fold / _FOLD_COUNT, (fold + 1) / _FOLD_COUNT)).find_held_out(chunk)
        if held_out_count < target_count and is_held_out.any() and not is_held_out.all():
            splits.append(split)
            held_out_count += int(is_held_out.sum())
    if not splits:
        return Trial(Hyperparameters(), 10, Calibration(), np.inf, None, 0)
    folds = list(executor.map(lambda split: FeatureStatistics(space, split), splits))

    def train_fold(task: tuple[Hyperparameters, FeatureStatistics]) -> tuple[HeldOutScores, int]:
        hyperparameters, statistics = task
        # An equal total cost gives a fold's scores the scale of the final model's, to which the calibration is applied.
        cost = hyperparameters.cost * chunk.tokens.record_count / statistics.record_count
        solver = Solver(statistics, hyperparameters._replace(cost=cost), seed)
        return solver.run_until_converged(on_epoch), solver.epoch_count

    def run_trials(candidates: list[Hyperparameters]) -> list[Trial]:
        trials, results = [], executor.map(train_fold, product(candidates, folds))
        for candidate, fold_results in zip(candidates, batched(results, len(folds), strict=True), strict=True):
            fold_scores, epoch_counts = zip(*fold_results, strict=True)
            held_out = HeldOutScores(*map(np.concatenate, zip(*fold_scores, strict=True)))
            trials.append(evaluate_trial(candidate, max(epoch_counts), held_out, is_multilabel))
        return trials

    trials = {trial.hyperparameters: trial for trial in run_trials([Hyperparameters()])}
    best = trials[Hyperparameters()]
    if held_out_count < max(_MIN_TUNING_RECORD_COUNT, 2 * space.label_count):  # too few to compare candidates on
        return best
    for name, values in _GRID.items():
        while True:
            index = values.index(getattr(best.hyperparameters, name))
            neighbors = [
                best.hyperparameters._replace(**{name: value}) for value in values[max(0, index - 1) : index + 2]
            ]
            if not (candidates := [neighbor for neighbor in neighbors if neighbor not in trials]):
                break
            trials |= zip(candidates, run_trials(candidates), strict=True)
            challenger = min(map(trials.__getitem__, candidates), key=lambda trial: trial.loss)
            best = challenger if challenger.loss < (1 - _MIN_IMPROVEMENT) * best.loss else best
    return best
