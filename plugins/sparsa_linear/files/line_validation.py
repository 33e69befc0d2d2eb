"""Check that each line of a text is a fixed number of plain numbers, at about one cycle a byte.

A finite automaton reads the bytes. Each transition depends on the previous one, so six chunks of
the text are interleaved to hide the latency.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from sparsa import kernel

LANE_COUNT = 6
CHUNK_OVERLAP = 512  # A chunk starts at its first newline, so the previous one must reach that far.
DIGITS, BLANKS = b"0123456789", b" \t"
REJECT_STATE, START_STATE = 0, 256  # A state is the offset of its row in the transition table.


def validate_lines(text: Any, start: int, field_types: str) -> bool:
    """Return whether every line of `text` from `start`, which follows a newline, is valid.

    `field_types` has an i for each integer on a line, and an r for each real number.
    """
    worker_count = min(os.cpu_count() or 1, 8)
    origin, chunk_count = start - 1, LANE_COUNT * worker_count
    stride = (len(text) - origin) // chunk_count + 1
    length = stride + CHUNK_OVERLAP
    offsets = [min(origin + k * stride, len(text) - length) for k in range(chunk_count)]
    if not 0 <= origin <= offsets[0] or any(
        text.find(b"\n", offset, offset + CHUNK_OVERLAP) < 0 for offset in offsets
    ):
        return False
    table, data = _build_transition_table(field_types), np.frombuffer(text, np.uint8)

    def validate_chunks(worker_index: int) -> bool:
        worker_offsets = offsets[LANE_COUNT * worker_index : LANE_COUNT * (worker_index + 1)]
        return run_automaton(table, *(data[offset : offset + length] for offset in worker_offsets))

    with ThreadPoolExecutor(worker_count) as pool:
        return all(pool.map(validate_chunks, range(worker_count)))


@cache
def _build_transition_table(field_types: str) -> Any:
    """Return the table in which `table[state + byte]` is the next state."""
    line_start, line_end = (0, "blank"), (len(field_types), "blank")
    transitions: list[tuple[Any, bytes, Any]] = [
        ("start", bytes(range(256)), "start"),
        ("start", b"\n", line_start),
        (line_start, b"\n", line_start),
        (line_end, BLANKS + b"\r", line_end),
        (line_end, b"\n", line_start),
    ]
    for k, field_type in enumerate(field_types):
        rules = [("blank", BLANKS, "blank"), ("blank", b"-", "sign")]
        rules += [(state, DIGITS, "integer") for state in ("blank", "sign", "integer")]
        if field_type == "r":
            rules += [(state, b".", "point") for state in ("blank", "sign")]
            rules += [("integer", b".", "fraction"), ("e", b"+-", "e sign")]
            rules += [(state, DIGITS, "fraction") for state in ("point", "fraction")]
            rules += [(state, b"eE", "e") for state in ("integer", "fraction")]
            rules += [(state, DIGITS, "exponent") for state in ("e", "e sign", "exponent")]
        transitions += [((k, source), symbols, (k, target)) for source, symbols, target in rules]
        for accepting_state in "integer", "fraction", "exponent":
            transitions.append(((k, accepting_state), BLANKS, (k + 1, "blank")))
            if k == len(field_types) - 1:
                transitions.append(((k, accepting_state), b"\r", line_end))
                transitions.append(((k, accepting_state), b"\n", line_start))
    offsets: dict[Any, int] = {"reject": REJECT_STATE, "start": START_STATE}
    for source, _, target in transitions:
        for state in source, target:
            offsets.setdefault(state, 256 * len(offsets))
    table = np.full(256 * len(offsets), REJECT_STATE, np.uint16)
    for source, symbols, target in transitions:
        table[[offsets[source] + symbol for symbol in symbols]] = offsets[target]
    return table


@kernel
def run_automaton(table: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> bool:
    """Return whether none of the equal-length chunks `a` to `f` reaches the reject state."""
    p = q = r = s = t = u = np.uint64(START_STATE)
    for i in range(len(a)):
        p, q, r = table[p + a[i]], table[q + b[i]], table[r + c[i]]
        s, t, u = table[s + d[i]], table[t + e[i]], table[u + f[i]]
    return bool(min(p, q, r, s, t, u) != REJECT_STATE)
