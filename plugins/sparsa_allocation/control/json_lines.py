"""The protocol of `sparsa allocation decide`: one JSON response for each JSON line.

Clients depend on the keys of the requests and the responses, so they must not change.
"""

import json
from collections.abc import Iterator
from typing import IO, Any

from sparsa_allocation.control.allocator import Allocator
from sparsa_allocation.inputs.readings import check_spelling
from sparsa_allocation.inputs.text_file import MIB

MAX_LINE_BYTES = 16 * MIB


def process_requests(allocator: Allocator, stream: IO[bytes]) -> Iterator[dict[str, Any]]:
    """Yield the response to each line of `stream` that is not blank."""
    while line := stream.readline(MAX_LINE_BYTES):
        if len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
            yield {"error": f"The line is over the limit of {MAX_LINE_BYTES // MIB} MiB."}
            while line and not line.endswith(b"\n"):
                line = stream.readline(MAX_LINE_BYTES)
        elif line.strip():
            yield process_request(allocator, line)


def process_request(allocator: Allocator, line: bytes) -> dict[str, Any]:
    """Return the response to `line`. An invalid line gets an error and changes no state."""
    try:
        message = json.loads(line)
    except (ValueError, RecursionError) as error:
        return {"error": f"The line is not JSON: {error}"}
    if not isinstance(message, dict) or "apps" not in message:
        return {
            "error": 'Give an object such as {"time": 60, "apps": {"shop": {"rate": 130, ...}}}.'
        }
    try:
        check_spelling(message, ("time", "apps"), "The line")
        decision = allocator.decide(message["apps"], message.get("time"))
    except ValueError as error:
        return {"error": str(error)}
    return {
        "time": message.get("time"),
        "servers": decision.servers,
        "reasons": decision.reasons,
        "missing": decision.missing,
    }
