"""Checkpoints, and resuming from them."""

import io
import pickle
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from fastai.callback.tracker import EarlyStoppingCallback
from filelock import FileLock, Timeout

from workbench.atomic import remove_drafts, replacing
from workbench.errors import WorkbenchError, check_version, require_at_least
from workbench.training import snapshot
from workbench.training.distributed import Ranks
from workbench.training.during_fits import DuringFits
from workbench.training.learner import Position

FORMAT_VERSION = 1
CHECKPOINT = "checkpoint.pt"


@contextmanager
def sole_writer(folder: Path, ranks: Ranks) -> Iterator[None]:
    """Hold the folder's lock. The system releases it when a process dies, so a kill leaves nothing to clean up."""
    with ExitStack() as stack:
        if ranks.is_first:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(folder.resolve() / ".lock", timeout=0, is_singleton=True))
            except Timeout as error:
                raise WorkbenchError(
                    f"another run is writing {folder}; wait for it, or choose another folder"
                ) from error
            remove_drafts(folder)
        yield


def remove_checkpoints(folder: Path) -> None:
    for file in [folder / CHECKPOINT, *folder.glob("checkpoint-fit-*.pt")]:
        file.unlink(missing_ok=True)


def refuse_differences(folder: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    changed = [name for name in before | now if before.get(name) != now.get(name)]
    if changed:
        details = "; ".join(
            f"{name} was {before.get(name)!s:.60} and is now {now.get(name)!s:.60}" for name in changed[:4]
        )
        raise WorkbenchError(
            f"cannot resume {folder}: {details}. Use the first run's data and settings, or a new folder"
        )


class Checkpoint(DuringFits):
    """Saves a run after each epoch, every `seconds`, and on Ctrl-C or SIGTERM. With `resume`, goes on from there.

    Give it to the learner, and run the same script again: fits that had finished are skipped. A callback of your own
    is saved with the rest if it has `state_dict` and `load_state_dict`.
    """

    order = 100  # after every callback whose state it saves

    def __init__(self, folder: str | Path, *, resume: bool = False, seconds: float = 300) -> None:
        super().__init__()
        require_at_least(0, seconds=seconds)
        self.folder, self.resume, self.seconds = Path(folder).expanduser(), resume, seconds
        self.resumed_from_step: int | None = None
        self._fits: dict[int, dict[str, Any]] = {}
        self._unrestored: dict[str, Any] | None = None
        self._signal = 0
        self._saved_at = 0.0
        self._is_saving = True

    @property
    def file(self) -> Path:
        return self.folder / CHECKPOINT

    @property
    def _end_of_fit(self) -> Path:
        """Kept so that a script which skips this fit still sees this fit's result, and not a later one."""
        return self.folder / f"checkpoint-fit-{self.n_fits}.pt"

    @contextmanager
    def around_fit(self) -> Iterator[None]:
        with sole_writer(self.folder, self.ranks), self._deferring_signals(), super().around_fit():
            self._is_saving, self._saved_at = True, time.monotonic()
            yield
        self._obey_signal()

    def before_fit(self) -> None:
        number, description = self.n_fits, snapshot.describe_fit(self.learn)
        saved = self._read(self.file) if self.ranks.collect(self.file.exists())[0] else None
        if saved is not None and not self.resume and number <= saved["fit"]:
            raise WorkbenchError(f"{self.folder} already holds a checkpoint; set resume, or choose another folder")
        self._fits = {number: description} | (saved["fits"] if saved else {})
        if saved is None or saved["fit"] < number:
            return
        refuse_differences(self.folder, saved["fits"].get(number, {}), description)
        if saved["fit"] == number:
            snapshot.restore(self.learn, saved)
            self._unrestored = saved
            self._is_saving = self.learn.start.epoch < self.n_epoch or not self._end_of_fit.exists()
        else:
            if self._end_of_fit.exists():  # a fit that a callback cancelled has none
                snapshot.restore(self.learn, self._read(self._end_of_fit))
            self.learn.start, self._is_saving = Position(self.n_epoch), False
        self.resumed_from_step = saved["progress"][2]

    def before_train(self) -> None:
        if self._unrestored:
            snapshot.restore_within_epoch(self.learn, self._unrestored)
            self._unrestored = None

    def after_batch(self) -> None:
        if not (self.training and (self.ranks.size == 1 or self.may_wait)):
            return
        is_due = time.monotonic() - self._saved_at >= self.seconds
        is_due, self._signal = map(max, zip(*self.ranks.collect((is_due, self._signal)), strict=True))
        if is_due or self._signal:
            self._write(Position(self.epoch, self.iter + 1))
            self._obey_signal()

    def after_epoch(self) -> None:
        self._write(Position(self.epoch + 1))

    def after_cancel_fit(self) -> None:
        """Early stopping finishes a fit. Any other stop leaves it to be resumed from the last checkpoint."""
        stoppers = self.learn._grab_cbs(EarlyStoppingCallback)
        self._is_saving &= any(stopper.wait >= stopper.patience for stopper in stoppers)

    def after_fit(self) -> None:
        if self._is_saving:  # the best model may just have been loaded
            self._write(Position(self.n_epoch), self._end_of_fit)

    def _write(self, position: Position, *copies: Path) -> None:
        self.learn.check_finite(weights_too=True)
        state = snapshot.capture(self.learn, position)
        state |= {"format_version": FORMAT_VERSION, "fit": self.n_fits, "fits": self._fits}
        if self.ranks.is_first:
            contents = io.BytesIO()  # so that a full disk raises the system's own error
            torch.save(state, contents)
            for file in (*copies, self.file):
                with replacing(file) as draft:
                    draft.write_bytes(contents.getbuffer())
        self._saved_at = time.monotonic()

    def _read(self, file: Path) -> dict[str, Any]:
        try:
            saved = torch.load(file, weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise WorkbenchError(f"{file} is damaged; delete the folder's checkpoints to start afresh") from error
        check_version(file, saved["format_version"], FORMAT_VERSION)
        return saved

    @contextmanager
    def _deferring_signals(self) -> Iterator[None]:
        def remember(number: int, frame: Any) -> None:
            if self._signal and number == signal.SIGINT and self.ranks.size == 1:  # a second Ctrl-C will not wait
                raise KeyboardInterrupt
            self._signal = number

        self._signal = 0
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    stack.callback(signal.signal, number, signal.signal(number, remember))
            yield

    def _obey_signal(self) -> None:
        if self._signal:
            raise KeyboardInterrupt if self._signal == signal.SIGINT else SystemExit(128 + self._signal)
