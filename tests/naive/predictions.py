"""Predictions by reading every trail from end to end."""

from collections import defaultdict

import numpy as np


def passes(trails, run, in_range, most):
    """A trail is (device, steps), and a step is (seconds, names). A pass is (time, trail, device, following step)."""
    found = []
    for number, (device, steps) in enumerate(trails):
        flat = [(name, at) for at, (_, names) in enumerate(steps) for name in sorted(names)]
        for end in range(len(run), len(flat) + 1):
            at = flat[end - 1][1]
            if (
                [name for name, _ in flat[end - len(run) : end]] == run
                and steps[at + 1 :]
                and (not in_range or in_range(steps[at][0]))
            ):
                found.append((steps[at][0], number, device, steps[at + 1]))
    latest = sorted(time for time, *_ in found)[-most:]
    return [one for one in found if one[0] >= latest[0]]


def outcomes(found, min_support, min_devices):
    by_name = defaultdict(list)
    for time, trail, device, (arrival, names) in found:
        for name in names:
            by_name[name].append((trail, device, arrival - time))
    described = {
        name: (len({t for t, _, _ in own}), len({d for _, d, _ in own}), [wait for _, _, wait in own])
        for name, own in by_name.items()
    }
    return {name: one for name, one in described.items() if one[0] >= min_support and one[1] >= min_devices}


def predict(trails, after, min_support=None, min_devices=1, top=10, cells=False, in_range=None, most=10_000):
    """The run that counted, its trails, and (name, probability, support, p10, median, p90) for each prediction."""
    for length in range(min(len(after), 8), 0, -1):
        found = passes(trails, after[-length:], in_range, most)
        shown = outcomes(found, min_support or 1, min_devices)
        needed = min_support or (1 if length <= 1 + cells else 3)
        if any(support >= needed for support, _, _ in shown.values()):
            break
    else:
        return [], 0, []
    wider, rows = outcomes(passes(trails, after[-1:], in_range, most), min_support or 1, min_devices), []
    for name, (support, _, waits) in shown.items():
        probability = len(waits) / len(found)
        if len(waits) < 9 and name in wider:
            waits = max(waits, wider[name][2], key=len)
        low, median, high = np.quantile(waits, [0.1, 0.5, 0.9], method="weibull").tolist()
        rows.append((name, probability, support, *((low, median, high) if waits[2:] else (None, median, None))))
    rows.sort(key=lambda row: (-row[1], row[0]))
    return after[-length:], len({trail for _, trail, _, _ in found}), rows[: top or None]
