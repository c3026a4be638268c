"""A thread that calls users' functions, and that can be stopped as far as Python allows."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue


class CallingThread:
    """A daemon, unlike those of a ThreadPoolExecutor, so that a function that hangs cannot keep the process alive."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._leaving = threading.Lock()
        self._left = False
        self._thread = threading.Thread(target=self._work, name="housecall-call", daemon=True)
        self._thread.start()

    def give(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)

    def retire(self) -> None:
        """It ends after its present job."""
        self._jobs.put(None)

    def join(self) -> None:
        self._thread.join()

    def interrupt(self) -> None:
        """Raise SystemExit at the job's next line of Python, as Ctrl-C raises KeyboardInterrupt on the main thread."""
        import ctypes

        with self._leaving:  # once it has left, its id may be another thread's
            if not self._left:
                ident = ctypes.c_ulong(self._thread.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(SystemExit))

    def _work(self) -> None:
        with suppress(SystemExit):
            try:
                while job := self._jobs.get():
                    job()
            finally:
                with self._leaving:
                    self._left = True
