"""Gradient-boosted regression trees. Every tree is complete, so that a level is one NumPy operation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Indices = NDArray[np.integer]

LEARNING_RATE = 0.1
BINS = 48
LARGEST_RESIDUAL = 0.5  # so that a few very slow kernels do not take all the splits


@dataclass(frozen=True)
class Settings:
    trees: int
    depth: int
    row_share: float  # that one tree sees
    feature_share: float
    shrinkage: float  # a weight that pulls each leaf towards zero
    forgiven: float = 0  # of the error that a group has in common, which changes no ranking within it


@dataclass(frozen=True)
class Trees:
    """A row for each tree. Node n has the children 2n and 2n + 1, and the root is 1."""

    features: Indices
    thresholds: Floats
    leaves: Floats

    def predict(self, x: Floats) -> Floats:
        trees, rows = np.arange(len(self.leaves))[:, None], np.arange(len(x))
        nodes = np.ones((len(trees), len(x)), np.intp)
        width = self.leaves.shape[1]
        for _ in range(width.bit_length() - 1):
            nodes = 2 * nodes + (x[rows, self.features[trees, nodes]] > self.thresholds[trees, nodes])
        total: Floats = self.leaves[trees, nodes - width].sum(axis=0, dtype=np.float64)
        return total


def fit(
    x: Floats, y: Floats, weights: Floats, groups: Indices, settings: Settings, generator: np.random.Generator
) -> Trees:
    edges = np.array([_edges(column) for column in x.T])
    bins = np.array(
        [np.searchsorted(cuts, column) for cuts, column in zip(edges, x.T, strict=True)], np.uint8
    )
    varied, ends = np.flatnonzero(bins.any(axis=1)), 2**settings.depth
    groups = np.unique(groups, return_inverse=True)[1]
    features = np.zeros((settings.trees, ends), np.int16)
    cuts, leaves = np.zeros_like(features), np.zeros(features.shape, np.float32)
    leaves[0] = np.average(y, weights=weights)
    residuals, every = y - leaves[0, 0], np.arange(len(y))
    # A row is drawn more often the more it weighs, and then counts for less.
    chance = np.minimum(1, settings.row_share * weights / weights.mean())
    worth = weights / weights.mean() / chance
    for tree in range(1, settings.trees if len(varied) else 1):
        rows = np.flatnonzero(generator.random(len(y)) < chance)
        columns = generator.permutation(varied)[: 1 + int(settings.feature_share * len(varied))]
        counts, seen = worth[rows], bins[columns][:, rows]
        errors = less_common_part(residuals, weights, groups, settings.forgiven)
        sums = counts * errors[rows].clip(-LARGEST_RESIDUAL, LARGEST_RESIDUAL)
        nodes = np.ones(len(y), np.intp)
        for width in (2**level for level in range(settings.depth)):
            best, cuts[tree, width : 2 * width] = _best_splits(
                seen, nodes[rows] - width, width, sums, counts, settings.shrinkage
            )
            features[tree, width : 2 * width] = columns[best]
            nodes = 2 * nodes + (bins[features[tree, nodes], every] > cuts[tree, nodes])
        nodes -= ends
        total, count = (np.bincount(nodes[rows], values, ends) for values in (sums, counts))
        leaves[tree] = LEARNING_RATE * total / (count + settings.shrinkage)
        residuals -= leaves[tree, nodes]
    return Trees(features, edges[features, cuts].astype(np.float32), leaves)


def less_common_part(errors: Floats, weights: Floats, groups: Indices, share: float) -> Floats:
    """Takes that share of each group's mean away. Groups are numbered from 0, with no gaps."""
    return errors - share * (np.bincount(groups, weights * errors) / np.bincount(groups, weights))[groups]


def _edges(column: Floats) -> Floats:
    """Halfway between neighbouring values. The last is infinite, for a node that does not split."""
    values = np.unique(column)
    middles = (values[1:] + values[:-1]) / 2
    kept = np.unique(np.linspace(0, len(middles) - 1, min(len(middles), BINS - 1)).astype(int))
    return np.append(middles[kept], np.full(BINS - len(kept), np.inf))


def _best_splits(
    bins: Indices, nodes: Indices, width: int, sums: Floats, counts: Floats, shrinkage: float
) -> tuple[Indices, ...]:
    """For each node of a level: the feature and the bin that lower the squared error most."""
    shape = width, len(bins), BINS
    places = (bins + BINS * (np.arange(len(bins))[:, None] + len(bins) * nodes)).ravel()
    left, few = (
        np.bincount(places, np.tile(values, len(bins)), np.prod(shape)).reshape(shape).cumsum(axis=2)
        for values in (sums, counts)
    )
    gain = left**2 / (few + shrinkage) + (left[..., -1:] - left) ** 2 / (few[..., -1:] - few + shrinkage)
    return np.unravel_index(gain.reshape(width, -1).argmax(axis=1), shape[1:])
