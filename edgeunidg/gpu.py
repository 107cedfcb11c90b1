"""The one thread that uses the GPU. Every other thread hands it work, and waits for its turn.

While a CUDA graph is being captured, much that another thread might do would spoil it: a second capture, a wait for the
whole device, a replay, or the end of a graph or of an ONNX Runtime session. With one thread, none of that can happen.
"""

import atexit
import inspect
import threading
import traceback
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar, cast

Result = TypeVar("Result")


class _Owner:
    """Not an executor, which takes no work once the program is ending, and none safely from the garbage collector."""

    def __init__(self) -> None:
        self.queue: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.thread = threading.Thread(target=self._serve, name="edgeunidg-gpu", daemon=True)
        self._starting = threading.Lock()

    def start(self) -> None:
        with self._starting:
            if self.thread.ident is None:
                self.thread.start()
                atexit.register(run, lambda: None)  # Python must not end in the middle of a turn

    def _serve(self) -> None:
        while True:
            self.queue.get()()


_owner = _Owner()


def is_this_thread() -> bool:
    return threading.current_thread() is _owner.thread


def run(work: Callable[[], Result]) -> Result:
    """Turns are taken in order. Every camera waits for this one, so `work` must not wait for another thread."""
    if is_this_thread():
        return work()
    outcome: Future[Result] = Future()

    def turn() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            _let_go(error)
            outcome.set_exception(error)

    _owner.start()
    _owner.queue.put(turn)
    return outcome.result()


def _let_go(error: BaseException | None) -> None:
    """Of all that the failed work had made, which a traceback would carry into another thread."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def own(make: Callable[[], Result]) -> Result:
    """A stand-in for what `make` gives. The GPU's thread makes that, runs each of its methods, and lets go of it."""
    held: list[Result] = []
    stand_in = _StandIn(held)
    weakref.finalize(stand_in, _owner.queue.put, held.clear).atexit = False
    run(lambda: held.append(make()))
    return cast(Result, stand_in)


class _StandIn:
    def __init__(self, held: list[Any]) -> None:
        self._held = held

    def __getattr__(self, name: str) -> Any:
        if not inspect.ismethod(value := getattr(self._held[0], name)):
            return value
        # It is looked up again, as a bound method would keep the object alive in the caller's thread.
        return lambda *args, **kwargs: run(lambda: getattr(self._held[0], name)(*args, **kwargs))
