"""Seeded events of each kind, in time order and at any size. Nothing was tuned on them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

START = 1_700_000_000


def named(prefix, numbers):
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def in_time_order(seconds, columns):
    time = pc.strftime(pa.array(START + seconds, pa.timestamp("s")), "%Y-%m-%dT%H:%M:%SZ")
    return pa.table({"time": time, **columns}).take(np.argsort(seconds, kind="stable"))


def points(count, rng):
    """Vans that drive east or west, and then north or south, between 40 places, with a fix every 15 seconds."""
    hubs, trip, along = rng.uniform(0, 0.1, (40, 2)), np.arange(count) // 100, np.arange(count) % 100 / 50
    start, end = hubs[rng.zipf(1.3, (2, trip[-1] + 1)) % 40][:, trip]
    lat, lon = (
        start + (end - start) * np.stack([along - 1, along], axis=1).clip(0, 1) + rng.normal(0, 8e-5, (count, 2))
    ).T
    columns = {"device": named("van-", trip % 200), "lat": (45 + lat).round(6), "lon": (7 + lon).round(6)}
    return in_time_order(trip * 60 + np.arange(count) % 100 * 15, columns)


def clicks(count, rng):
    """Sessions of ten clicks on 2,000 pages, each of which has a few likely successors."""
    pages = rng.zipf(1.5, (10, count // 10))
    for step in range(1, 10):
        pages[step] = np.where(rng.random(count // 10) < 0.7, pages[step - 1] % 2000 * 3 + pages[step] % 3, pages[step])
    session, step = np.divmod(np.arange(count), 10)
    return in_time_order(
        session + step * 20, {"session": named("s", session), "item": named("/", pages.T.ravel() % 2000)}
    )


def instances(count, rng):
    """Twelve features, in clusters of eight instances, at a constant density."""
    cluster = np.arange(count) // 8
    x, y = (rng.uniform(0, 100 * count**0.5, (cluster[-1] + 1, 2))[cluster] + rng.normal(0, 30, (count, 2))).round(1).T
    feature = (cluster % 4 * 3 + rng.integers(0, 5, count)) % 12
    return in_time_order(np.arange(count), {"feature": named("f", feature), "x": x, "y": y})


def readings(count, rng):
    """Three attributes that rise and fall together, in whole units."""
    season, columns = np.sin(np.arange(count) / 500), {}
    for name, swing in ("heat", 9), ("wind", 4), ("damp", -6):
        low = (20 + swing * season + rng.normal(0, 2, count)).astype(int)
        columns |= {f"{name}_min": low, f"{name}_max": low + rng.integers(1, 9, count)}
    return in_time_order(np.arange(count), columns)
