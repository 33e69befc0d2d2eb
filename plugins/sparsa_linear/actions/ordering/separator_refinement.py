"""Improve a vertex separator by passes of moves (Fiduccia and Mattheyses, 1982).

A pass moves separator vertices to one side only. Each move pulls the vertex's neighbours on the
opposite side into the separator, and its gain is the weight that the separator loses. Moves of
negative gain are made too, and those after the best state are undone.
"""

from sparsa import kernel, subkernel
from sparsa_linear.kernels.csr import IndexArray, signed, unsigned

LEFT, RIGHT, SEPARATOR = range(3)
MIN_SIDE_FRACTION = 0.25
MAX_PASS_COUNT = 10
MAX_UPHILL_MOVES = 300
"""A pass ends after this many moves without a better state."""
MIN_RELATIVE_GAIN = 0.005


@subkernel
def compute_cost(left: int, right: int, separator: int) -> float:
    """Return the weight of a separator, scaled up by the imbalance of its sides' weights."""
    total = float(left + right + separator)
    shortfall = max(MIN_SIDE_FRACTION * total - min(left, right), 0.0)
    return (separator + 1 + shortfall) * total * total / (4 * (left + 0.5) * (right + 0.5))


@subkernel
def sift_up(heap: IndexArray, slots: IndexArray, gains: IndexArray, v: int, slot: int) -> None:
    """Place `v` at `slot` of the max-heap of `gains`, or above. `slots` locates each vertex."""
    gain = gains[unsigned(v)]
    while slot:
        parent = heap[unsigned((slot - 1) >> 1)]
        if gains[unsigned(parent)] > gain:
            break
        heap[unsigned(slot)], slots[unsigned(parent)] = parent, slot
        slot = (slot - 1) >> 1
    heap[unsigned(slot)], slots[unsigned(v)] = v, slot


@subkernel
def remove_top(heap: IndexArray, slots: IndexArray, gains: IndexArray, size: int) -> None:
    """Remove the first vertex of the heap, whose size becomes `size`."""
    v, slot = heap[unsigned(size)], 0
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        child += child + 1 < size and gains[heap[child + 1]] > gains[heap[child]]
        if gains[heap[child]] <= gains[v]:
            break
        heap[slot], slots[heap[child]] = heap[child], slot
        slot = child
    heap[slot], slots[v] = v, slot


@kernel
def refine_separator(
    starts: IndexArray,
    neighbours: IndexArray,
    weights: IndexArray,
    low: int,
    high: int,
    sides: IndexArray,
    workspace: IndexArray,
) -> float:
    """Improve `sides` for the vertices `low`:`high`, and return the cost of the result."""
    heap, slots, gains = workspace[0], workspace[1], workspace[2]
    # A pass appends the pulled vertices to `members`, and lists those that it moves in `moves`.
    members, moves, is_queued = workspace[3], workspace[4], workspace[5]
    left, right, separator, member_count = 0, 0, 0, 0
    for v in range(low, high):
        members[member_count] = v
        member_count += sides[v] == SEPARATOR
        left += weights[v] if sides[v] == LEFT else 0
        right += weights[v] if sides[v] == RIGHT else 0
        separator += weights[v] if sides[v] == SEPARATOR else 0
    target, opposite = (LEFT, RIGHT) if left < right else (RIGHT, LEFT)
    best_weights = min(left, right), max(left, right), separator
    best_cost, idle_count = compute_cost(left, right, separator), 0
    for _ in range(MAX_PASS_COUNT):
        target_weight, opposite_weight, separator = best_weights
        start_cost, size, move_count = best_cost, 0, 0
        best_move_count, best_member_count = 0, member_count
        max_uphill_moves, scanned_count = min(MAX_UPHILL_MOVES, 4 + member_count // 2), 0
        while True:
            for q in range(scanned_count, member_count):
                v = members[q]
                gain, is_pulled = signed(weights[v]), move_count > 0
                for k in range(starts[v], starts[v + 1]):
                    u = neighbours[k]
                    gain -= weights[u] if sides[u] == opposite else 0
                    if is_pulled & (sides[u] == SEPARATOR) and is_queued[u]:
                        gains[u] += weights[v]
                        sift_up(heap, slots, gains, signed(u), signed(slots[u]))
                gains[v] = gain
            for q in range(scanned_count, member_count):
                is_queued[members[q]] = 1
                sift_up(heap, slots, gains, signed(members[q]), size)
                size += 1
            scanned_count = member_count
            if not size or move_count - best_move_count > max_uphill_moves:
                break
            v = heap[0]
            size -= 1
            remove_top(heap, slots, gains, size)
            sides[v], moves[move_count] = target, v
            move_count += 1
            target_weight += weights[v]
            separator -= weights[v]
            for k in range(starts[v], starts[v + 1]):
                u = neighbours[k]
                if sides[u] == opposite:
                    sides[u], is_queued[u], members[member_count] = SEPARATOR, 0, u
                    opposite_weight -= weights[u]
                    separator += weights[u]
                    member_count += 1
            cost = compute_cost(target_weight, opposite_weight, separator)
            if cost < best_cost:
                best_cost, best_move_count, best_member_count = cost, move_count, member_count
                best_weights = target_weight, opposite_weight, separator
        for q in range(best_move_count, move_count):
            sides[moves[q]] = SEPARATOR
        for q in range(best_member_count, member_count):
            sides[members[q]] = opposite
        member_count = 0
        for q in range(best_member_count):
            members[member_count] = v = members[q]
            member_count += sides[v] == SEPARATOR
        idle_count = idle_count + 1 if best_cost > (1 - MIN_RELATIVE_GAIN) * start_cost else 0
        if idle_count == 2:
            break
        target, opposite = opposite, target
        best_weights = best_weights[1], best_weights[0], best_weights[2]
    return best_cost
