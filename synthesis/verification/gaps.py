"""How far the crossing model is from the truth: direct confidence bounds, from episodes that it was not fitted to."""

from typing import TYPE_CHECKING

import numpy as np

from latent.crossings.forecast import End, Observed, Ways
from latent.threads import one_thread
from synthesis.intervals import mean_interval, probability_interval
from synthesis.results import Gap, Measured, Predicted, Skill
from synthesis.simulation.records import means

if TYPE_CHECKING:
    from latent.crossings.model import CrossingModel


def controller_gap(predicted: Predicted, measured: Measured, confidence: float, delta: float) -> Gap:
    """Intervals on the predicted figures minus the true ones, which both hold except with probability `delta`.

    `delta` is at most 1 - `confidence`. The episodes of `measured` must be independent of the prediction.
    """
    chance = probability_interval(measured.successes, measured.episodes, delta / 2)
    value = mean_interval(measured.value, measured.episodes, delta / 2)
    (low, high), (least, most) = (
        (predicted.probability - chance[::-1]).tolist(),
        (predicted.value - value[::-1]).tolist(),
    )
    return Gap((low, high), (least, most), measured.episodes, confidence)


def leg_figures(model: "CrossingModel", ways: Ways, seen: Observed, legs: int, discount: float) -> np.ndarray:
    """[2, leg]: the model's chance of the target and its value, over the entrances of a sample; NaN with none."""
    with one_thread():
        forecast = model.predict(ways)
    taken = np.arange(len(ways.leg)), seen.before
    chance = forecast.endings[taken][:, End.TARGET]
    return means(ways.leg, legs, chance, chance * forecast.durations.at(*taken).discounted(discount))


def leg_gaps(figures: np.ndarray, leg: np.ndarray, arrived: np.ndarray, values: np.ndarray, delta: float) -> np.ndarray:
    """[2, 2, leg]: the low and high end of `figures` [2, leg] minus the true chance, and minus the true value.

    The n crossings of the other arrays must be independent within a leg. A leg's two intervals hold together.
    """
    count = figures.shape[1]
    trials, successes = np.bincount(leg, minlength=count), np.bincount(leg[arrived], minlength=count)
    mean = np.bincount(leg, values, count) / np.maximum(trials, 1)
    truths = np.array([probability_interval(successes, trials, delta / 2), mean_interval(mean, trials, delta / 2)])
    return figures[:, None] - truths[:, ::-1]


def skill(
    model: "CrossingModel", fitted: Observed, ways: Ways, seen: Observed, figures: np.ndarray, discount: float
) -> Skill | None:
    """How well the model tells what happened on the held-out crossings `seen`. `figures` are `leg_figures`."""
    known = ~np.isnan(figures[1, ways.leg])
    if not known.any():
        return None
    with one_thread():
        forecast = model.predict(ways)
    rows = np.arange(len(ways.leg))
    by_class = forecast.endings[rows, :, seen.end]
    frequencies = (np.bincount(fitted.end, minlength=len(End)) + 0.5) / (len(fitted.end) + len(End) / 2)
    values = means(ways.leg, figures.shape[1], (seen.end == End.TARGET) * discount**seen.steps)[0]

    def log_loss(chances: np.ndarray) -> float:
        return float(-np.log(chances.clip(1e-12)).mean())

    return Skill(
        crossings=len(rows),
        classes=model.classes,
        value_error=float(np.abs(figures[1] - values)[ways.leg[known]].mean()),
        log_loss=log_loss(by_class[rows, seen.before]),
        without_class=log_loss((by_class * forecast.first).sum(1)),
        constant=log_loss(frequencies[seen.end]),
    )
