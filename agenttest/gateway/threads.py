"""Threads that are used again. Starting one costs more than answering a replayed call."""

import os
import queue
import threading
from collections.abc import Callable

_IDLE_SECONDS = 5.0
_tasks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
_idle = threading.Semaphore(0)


def _forget_threads() -> None:
    global _tasks, _idle
    _tasks = queue.SimpleQueue()
    _idle = threading.Semaphore(0)


os.register_at_fork(after_in_child=_forget_threads)


def in_a_thread(task: Callable[[], None]) -> None:
    """Start the task at once. Unlike an executor's, these threads are daemons, which cannot hold up the exit."""
    if not _idle.acquire(blocking=False):
        threading.Thread(target=_work, daemon=True).start()
    _tasks.put(task)


def _work() -> None:
    while True:
        try:
            task = _tasks.get(timeout=_IDLE_SECONDS)
            task()
            _idle.release()
        except queue.Empty:
            if _idle.acquire(blocking=False):  # else a task is on its way
                return
