"""Defer the signals that stop a run until it can write a checkpoint."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from w2vcli.errors import Interrupted

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


class StopSignals:
    """Records stop signals. `signal_number` is that of the latest, or 0."""

    def __init__(self) -> None:
        self.signal_number = self._received_count = self._consumed_count = 0
        self._interrupt_message: str | None = None

    @contextmanager
    def install_handlers(self) -> Iterator[None]:
        """Record the signals within the block. Only the main thread can, so on any other this does nothing."""
        signal_numbers = _STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
        previous_handlers = {
            number: signal.signal(number, self._record_signal)
            for number in signal_numbers
            if signal.getsignal(number) not in (signal.SIG_IGN, None)  # as under nohup: it stays ignored
        }
        try:
            yield
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)

    @contextmanager
    def raise_on_signal(self, message: str) -> Iterator[None]:
        """Within the block, a recorded signal, even an earlier one, raises Interrupted with `message`, once."""
        try:
            self._interrupt_message = message
            self._raise_if_signalled()
            yield
        finally:
            self._interrupt_message = None

    def consume_signal(self) -> bool:
        """Return whether a signal has arrived since the last call."""
        has_new_signal, self._consumed_count = self._received_count > self._consumed_count, self._received_count
        return has_new_signal

    def _record_signal(self, number: int, _frame: object) -> None:
        self.signal_number, self._received_count = number, self._received_count + 1
        self._raise_if_signalled()

    def _raise_if_signalled(self) -> None:
        if self.signal_number and (message := self._interrupt_message):
            self._interrupt_message = None
            raise Interrupted(message, self.signal_number)
