"""Side-by-side timing and tables, shared by the benchmarks."""

import time

import jax


def race(contenders, seconds=0.5, least_rounds=3):
    """Best warm time of each named call. They take turns, so that a slow spell hits all alike."""
    for call in contenders.values():
        jax.block_until_ready(call())
    best = dict.fromkeys(contenders, float("inf"))
    rounds, deadline = 0, time.perf_counter() + seconds
    while rounds < least_rounds or time.perf_counter() < deadline:
        rounds += 1
        for name, call in contenders.items():
            start = time.perf_counter()
            jax.block_until_ready(call())
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def print_header(*titles):
    """Start a Markdown table."""
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells):
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)
