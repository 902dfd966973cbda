"""Running many cases, `--jobs` at a time."""

import queue
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from agenttest.case.job import Job
from agenttest.plan.planner import PlannedCase
from agenttest.report.model import Receipt

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def interruptible() -> Iterator[threading.Event]:
    """An event that Ctrl-C and its kin set, in place of ending the process."""
    interrupted = threading.Event()
    on_main_thread = threading.current_thread() is threading.main_thread()
    # nohup ignores SIGHUP on purpose.
    caught = [
        s for s in _STOP_SIGNALS if on_main_thread and (s, signal.getsignal(s)) != (signal.SIGHUP, signal.SIG_IGN)
    ]
    previous = {number: signal.signal(number, lambda *_: interrupted.set()) for number in caught}
    try:
        yield interrupted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def schedule(
    cases: Sequence[PlannedCase],
    jobs: int,
    cancelled: threading.Event,
    run: Callable[[PlannedCase, Job], Receipt],
    on_receipt: Callable[[int, Receipt], None],
) -> None:
    """`on_receipt` is called on this thread, with the case's place in `cases`. No agent outlives this call."""
    waiting = deque(enumerate(cases))
    finished: queue.SimpleQueue[tuple[int, Receipt] | None] = queue.SimpleQueue()

    def work() -> None:
        try:
            with closing(Job(cancelled)) as job, suppress(IndexError):
                while not cancelled.is_set():
                    index, planned = waiting.popleft()
                    finished.put((index, run(planned, job)))
        finally:
            finished.put(None)

    workers = [threading.Thread(target=work) for _ in range(min(jobs, len(cases)))]
    for worker in workers:
        worker.start()
    try:
        for _ in workers:
            while (item := _next(finished)) is not None:
                on_receipt(*item)
    except BaseException:
        cancelled.set()
        raise
    finally:
        for worker in workers:
            worker.join()


def _next(finished: "queue.SimpleQueue[tuple[int, Receipt] | None]") -> tuple[int, Receipt] | None:
    while True:  # a signal that lands on another thread does not wake this one
        with suppress(queue.Empty):
            return finished.get(timeout=0.1)
