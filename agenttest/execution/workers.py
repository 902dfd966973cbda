"""Running many cases, `--jobs` at a time."""

import queue
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from agenttest.case.job import Job, SharedByJobs
from agenttest.case.phases import run_case
from agenttest.plan.planner import PlannedCase, RunSettings
from agenttest.report.model import Receipt

_Finished = tuple[int, Receipt] | BaseException | None
"""A receipt, or the crash of a job, or its end."""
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
    settings: RunSettings,
    jobs: int,
    cancelled: threading.Event,
    on_receipt: Callable[[int, Receipt], None],
    before_next: Callable[[PlannedCase, Receipt], None] = lambda *_: None,
) -> None:
    """`on_receipt` is called on this thread, with the case's place in `cases`. No agent outlives this call.

    `before_next` is called by the job, before it takes another case, and so can cancel the run in time.
    """
    count, shared = min(jobs, len(cases)), SharedByJobs(settings)
    waiting = deque([*enumerate(cases), *[None] * count])
    finished: queue.SimpleQueue[_Finished] = queue.SimpleQueue()

    def work() -> None:
        try:
            with closing(Job(shared, cancelled)) as job:
                while not cancelled.is_set() and (taken := waiting.popleft()):
                    index, planned = taken
                    before_next(planned, receipt := run_case(planned, job))
                    finished.put((index, receipt))
        except BaseException as error:
            finished.put(error)
        finally:
            finished.put(None)

    workers = [threading.Thread(target=work) for _ in range(count)]
    for worker in workers:
        worker.start()
    try:
        for _ in workers:
            while (item := _next(finished)) is not None:
                if isinstance(item, BaseException):
                    raise item
                on_receipt(*item)
    except BaseException:
        cancelled.set()
        raise
    finally:
        for worker in workers:
            worker.join()
        shared.close()


def _next(finished: queue.SimpleQueue[_Finished]) -> _Finished:
    while True:  # a signal that lands on another thread does not wake this one
        with suppress(queue.Empty):
            return finished.get(timeout=0.1)
