"""A Dask array's chunks. Each sum is a graph of one task a chunk, and a tree that adds them up."""

import functools
import itertools
import pickle
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import dask
import dask.array as da
from dask.task_spec import DataNode, Task, TaskRef

from logitkit._chunks.arrays import alongside, with_lengths
from logitkit._chunks.source import Block, Chunks, Function, add
from logitkit._runtime import Workers

_FAN_IN = 8
# A larger function is sent to each worker once, and not with each task.
_LARGEST_INLINE = 2**16
_CYCLES_PER_SECOND = 3e9


class DaskChunks(Chunks):
    """On a cluster the arrays are persisted. Without one, each sum computes them again."""

    def __init__(self, whole: Block, workers: Workers) -> None:
        self._get, threads = dask.base.get_scheduler(collections=[whole.X]), workers.count_threads()
        client = getattr(self._get, "__self__", None)
        self._options = {} if client else {"num_workers": threads}
        arrays = _lined_up(whole, dask.persist if client else dask.optimize)
        self._graph: dict[Any, Any] = {}
        for rows in arrays:
            self._graph.update({} if rows is None else rows.__dask_graph__())
        lengths, self.n_features = arrays[0].chunks[0], arrays[0].shape[1]
        starts = [0, *itertools.accumulate(lengths)]
        self._blocks = [
            [starts[at], *(None if rows is None else _key(rows, at) for rows in arrays)]
            for at, length in enumerate(lengths)
            if length
        ]
        self.lengths = [length for length in lengths if length]
        self._kept: list[Any] = [None] * len(self.lengths)
        if client:
            each = list(client.nthreads().values()) or [1]
            self.holders, self.per_byte, threads = len(each), 6, sum(each)
        most = workers.n_jobs if workers.n_jobs and workers.n_jobs > 0 else threads
        # Dask runs a task on each of its threads. Only where tasks are fewer can one have more.
        share = max(1, threads // max(len(self.lengths), 1))
        self._threads = min(share, *each, most) if client else share
        seconds = (0.01 if client else 0.001) + 0.001 * len(self.lengths)
        self.delay = seconds * threads * _CYCLES_PER_SECOND

    def keep(self, function: Function[Any]) -> None:
        name, graph = self._tasks("keep", function)
        kept = da.Array(graph, name, ((1,) * len(self.lengths),), object)
        with _large_graphs():
            kept = kept.persist(optimize_graph=False, **self._options)
        self._graph.update(kept.__dask_graph__())
        self._kept = [_key(kept, at) for at in range(len(self.lengths))]
        self._blocks = [[first, X, None, None, None] for first, X, *_ in self._blocks]

    def _total(self, function: Function[Any]) -> Any:
        name, graph = self._tasks("pass", function)
        keys: list[Any] = [(name, at) for at in range(len(self.lengths))]
        while len(keys) > 1:
            name = _name("sum")
            groups = [keys[first : first + _FAN_IN] for first in range(0, len(keys), _FAN_IN)]
            keys = [(name, at) for at in range(len(groups))]
            for key, group in zip(keys, groups, strict=True):
                graph[key] = Task(key, _sum, *map(TaskRef, group))
        with _large_graphs():
            return self._get(graph, keys[0], **self._options)

    def _tasks(self, kind: str, function: Function[Any]) -> tuple[str, dict[Any, Any]]:
        name, graph = _name(kind), dict(self._graph)
        sent: Any = pickle.dumps(function)
        if len(sent) > _LARGEST_INLINE:
            key = _name("model")
            graph[key], sent = DataNode(key, sent), TaskRef(key)
        for at, (block, kept) in enumerate(zip(self._blocks, self._kept, strict=True)):
            graph[name, at] = Task((name, at), _run, sent, self._threads, kept, *block)
        return name, graph


def _run(function: bytes, threads: int, kept: Any, *block: Any) -> Any:
    with Workers(threads) as workers:
        return pickle.loads(function)(Block(*block), kept, workers)


def _sum(*results: Any) -> Any:
    return functools.reduce(add, results)


def _name(kind: str) -> str:
    return f"logitkit_{kind}-{uuid.uuid4().hex}"


def _key(array: Any, chunk: int) -> TaskRef:
    return TaskRef((array.name, chunk, *[0] * (array.ndim - 1)))


def _lined_up(whole: Block, settle: Callable[..., Any]) -> list[Any]:
    """X, y, the weights and the offset. They are settled together, as they may share work."""
    with _large_graphs():
        given = [da.asarray(rows) if dask.is_dask_collection(rows) else rows for rows in whole[1:]]
        given = _settled(given, settle)
        X = with_lengths(given[0])
        others = [
            None if rows is None else alongside(X, rows, name)
            for rows, name in zip(given[1:], ("y", "sample_weight", "offset"), strict=True)
        ]
        changed = [
            getattr(a, "name", 0) != getattr(b, "name", 0)
            for a, b in zip(others, given[1:], strict=True)
        ]
        return [X, *(_settled(others, settle) if any(changed) else others)]


def _settled(arrays: list[Any], settle: Callable[..., Any]) -> list[Any]:
    settled = iter(settle(*(rows for rows in arrays if isinstance(rows, da.Array))))
    return [next(settled) if isinstance(rows, da.Array) else rows for rows in arrays]


@contextmanager
def _large_graphs() -> Iterator[None]:
    """A model travels in the graph, as scattered data would be lost with its worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield
