"""The best path through a row of words, which may pause between them and may leave some out."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mien.compiled import kernel
from mien.corpus.stream import Floats, Indices

# In nats, as the scores are.
_PAUSE_COST = 8.0
_SKIP_COST = 100.0
_SKIPPED = -1


def find_words(
    scores: Floats, words: Sequence[Sequence[Sequence[int]]], pause: int, *, finish: bool
) -> NDArray[np.float64]:
    """(words, 2): each word's first frame and the one after its last, or NaN if it is left out.

    `scores` is (frames, states). A word is a choice of state sequences, and a pause is the state
    `pause`. With `finish` the path must get past the last word; without, it may stop at any.
    """
    # Node k lies before word k. A way to say it leads on to node k + 1; a pause leads back to k.
    arcs = [(node, node, [pause]) for node in range(len(words) + 1)]
    arcs += [(node, node + 1, list(way)) for node, ways in enumerate(words) for way in ways]
    sources, targets, chains = zip(*arcs, strict=True)
    bounds = np.cumsum([0, *map(len, chains)])
    reached, last_arc, entered = _search(
        scores, np.array(sources), np.array(targets), np.concatenate(chains), bounds, len(words) + 1
    )

    spans = np.full((len(words), 2), np.nan)
    frame, node = len(scores), len(words) if finish else int(reached.argmax())
    while node > 0:
        arc = last_arc[frame, node]
        if arc == _SKIPPED:
            node -= 1
            continue
        start = entered[frame, node]
        if sources[arc] != node:
            spans[sources[arc]] = start, frame
        frame, node = start, sources[arc]
    return spans


@kernel
def _search(
    scores: Floats, sources: Indices, targets: Indices, states: Indices, bounds: Indices, nodes: int
) -> tuple[Floats, NDArray[np.int32], NDArray[np.int32]]:
    """Each node's final score; and by frame and node, the best arc in and the frame it began at.

    Arc a passes through `states[bounds[a] : bounds[a + 1]]`, a frame or more in each. Nothing is
    pruned, so a path that falls far behind for a while can still win.
    """
    last_arc = np.full((len(scores) + 1, nodes), _SKIPPED, np.int32)
    entered = np.zeros_like(last_arc)
    reached = (-_SKIP_COST * np.arange(nodes)).astype(np.float32)
    best = np.full(len(states), -np.inf, np.float32)
    since = np.zeros(len(states), np.int32)
    for frame in range(len(scores)):
        before, reached = reached, np.full(nodes, -np.inf, np.float32)
        for arc, target in enumerate(targets):
            cost = np.float32(_PAUSE_COST if sources[arc] == target else 0)
            behind, behind_since = before[sources[arc]] - cost, np.int32(frame)
            for slot in range(np.uint64(bounds[arc]), np.uint64(bounds[arc + 1])):
                here, here_since = best[slot], since[slot]
                since[slot] = behind_since if behind > here else here_since
                best[slot] = max(behind, here) + scores[frame, np.uint64(states[slot])]
                behind, behind_since = here, here_since
            last = bounds[arc + 1] - 1
            if best[last] > reached[target]:
                reached[target] = best[last]
                last_arc[frame + 1, target], entered[frame + 1, target] = arc, since[last]
        for node in range(1, nodes):
            if reached[node - 1] - _SKIP_COST > reached[node]:
                reached[node] = reached[node - 1] - _SKIP_COST
                last_arc[frame + 1, node] = _SKIPPED
    return reached, last_arc, entered
