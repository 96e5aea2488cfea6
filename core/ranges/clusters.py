"""k-medoids on a matrix of distances, with no randomness. A clustering is the array of its medoids."""

from collections.abc import Iterator

import numpy as np
from Bio.Cluster import kmedoids

from trodden.core.arrays import Floats, Ints


def clusterings(distances: Floats, most: int) -> Iterator[Ints]:
    """Clusterings of 1, 2, ... medoids. Each starts from the one before and the point that helps it most."""
    medoids, nearest = np.empty(0, np.int64), np.ones(len(distances))
    for size in range(1, min(most, len(distances)) + 1):
        totals = np.minimum(distances, nearest).sum(axis=1)
        totals[medoids] = np.inf
        medoids = np.append(medoids, totals.argmin())
        if 1 < size < len(distances):
            medoid_of, *_ = kmedoids(distances, size, initialid=_labels(distances, medoids))  # type: ignore[no-untyped-call]
            medoids = np.unique(medoid_of).astype(np.int64)
        nearest = distances[medoids].min(axis=0)
        yield medoids


def split_misfits(distances: Floats, medoids: Ints) -> Ints:
    """Split in two each cluster whose mean silhouette is negative."""
    labels = _labels(distances, medoids)
    misfit = np.bincount(labels, silhouettes(distances, labels)) < 0
    parts = [medoids[~misfit]]
    for cluster in np.flatnonzero(misfit):
        members = np.flatnonzero(labels == cluster)
        *_, halves = clusterings(distances[np.ix_(members, members)], 2)
        parts.append(members[halves])
    return np.sort(np.concatenate(parts))


def merge_close(distances: Floats, medoids: Ints) -> Ints:
    """Merge two clusters while their medoids are nearer to each other than either is to its members on average."""
    while medoids.size > 2:
        labels = _labels(distances, medoids)
        radii = np.bincount(labels, distances[medoids[labels], np.arange(labels.size)]) / np.bincount(labels)
        gaps = distances[np.ix_(medoids, medoids)] - np.minimum.outer(radii, radii)
        np.fill_diagonal(gaps, np.inf)
        if gaps.min() >= 0:
            break
        pair = np.array(divmod(gaps.argmin(), medoids.size))
        members = np.flatnonzero(np.isin(labels, pair))
        [centre] = clusterings(distances[np.ix_(members, members)], 1)
        medoids = np.sort(np.append(np.delete(medoids, pair), members[centre]))
    return medoids


def silhouettes(distances: Floats, labels: Ints) -> Floats:
    """How much nearer each point is to its own cluster than to the next, from -1 to 1; 0 for a point on its own."""
    sizes, points = np.bincount(labels), np.arange(labels.size)
    sums = np.array([distances[labels == cluster].sum(axis=0) for cluster in range(sizes.size)])
    own = sums[labels, points] / np.maximum(sizes[labels] - 1, 1)
    sums[labels, points] = np.inf
    other = (sums / sizes[:, None]).min(axis=0)
    scores = np.zeros(labels.size)
    np.divide(other - own, np.maximum(own, other), out=scores, where=own > 0)
    return scores


def _labels(distances: Floats, medoids: Ints) -> Ints:
    labels: Ints = distances[medoids].argmin(axis=0)
    labels[medoids] = np.arange(medoids.size)  # two patterns can be too alike for a float to tell
    return labels
