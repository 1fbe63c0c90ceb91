"""What training shows while it runs: a live view on a terminal, and plain lines elsewhere."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import fmean
from time import perf_counter

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from nntrain.cli.chart import line_chart
from nntrain.cli.terminal import messages, note
from nntrain.cli.views import describe_data
from nntrain.core.wording import counted, spell_duration, spell_number
from nntrain.runs.folder import EpochRecord, Run
from nntrain.training import Observer
from nntrain.training.experiment import Experiment

_REDRAW_SECONDS = 0.3
_PLAIN_LINES = 60


@contextmanager
def watching() -> Iterator[Observer]:
    with ExitStack() as cleanup:
        yield _LiveView(cleanup) if messages.is_terminal else _PlainLines()


def introduce(experiment: Experiment) -> None:
    for item in describe_data(experiment):
        messages.print(item, soft_wrap=isinstance(item, Text) and not messages.is_terminal)


class _Display(Observer):
    def started(self, experiment: Experiment, run: Run | None, history: list[EpochRecord]) -> None:
        variants, self.located = experiment.variants, experiment.located
        self.each = [own.config.training.epochs for own in variants]
        self.epochs, self.members = self.each[0], experiment.size * len(variants)
        self.total = sum(self.each) * len(experiment.folds)
        metric = experiment.task.main_metric
        self.shown = {  # The label and the style of each history key that is shown.
            "train_loss": ("train loss", "cyan"),
            "validation_loss": ("validation loss", "magenta"),
            f"validation_{metric}": (metric, "bold"),
        }
        introduce(experiment)
        size = counted(experiment.plan.parameter_count(), "parameter")
        what = f"{self.members} members of {size}" if self.members > 1 else size
        if len(variants) > 1:
            what = f"{len(variants)} variants, with {counted(experiment.size, 'member')} each,"
        note(f"Training {what} in {run}")

    def variant_of(self, record: EpochRecord) -> int:
        return self.located(record.get("member", 0))[0]


class _PlainLines(_Display):
    def epoch_ended(self, record: EpochRecord) -> None:
        epochs = self.each[self.variant_of(record)]
        every = -(-epochs * self.members // _PLAIN_LINES)
        if record["epoch"] % every == 0 or record["epoch"] == epochs:
            member = f"member {record['member']}  " if "member" in record else ""
            scores = (
                f"{name} {spell_number(record[key])}"
                for key, (name, _) in self.shown.items()
                if key in record
            )
            where = f"{member}epoch {record['epoch']}/{epochs}"
            note("  ".join([where, *scores, f"{record['seconds']:.2f} s"]))


class _LiveView(_Display):
    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        self.lock = threading.Lock()

    def started(self, experiment: Experiment, run: Run | None, history: list[EpochRecord]) -> None:
        super().started(experiment, run, history)
        self.by_epoch: dict[int, list[EpochRecord]] = {}
        for record in history:
            self.epoch_ended(record)
        self.done: dict[int, float] = {
            record.get("member", 0): record["epoch"] for record in history
        }
        self.first: tuple[float, float] | None = None
        self.rows, self.drawn = 0, perf_counter()
        self.speed = self.left = ""
        self.live = self.cleanup.enter_context(
            Live(self._view(), console=messages, auto_refresh=False)
        )
        self.cleanup.callback(lambda: self.live.update(self._view()))

    def advanced(self, fold: int, epochs: float, rows: int) -> None:
        with self.lock:
            now, self.done[fold] = perf_counter(), epochs
            done = sum(self.done.values())
            if self.first is None:  # Rates count from here, as the first step loads the kernels.
                self.first = now, done
                return
            self.rows += rows
            elapsed, gained = now - self.first[0], done - self.first[1]
            remaining = self.total - done
            self.speed = f"{self.rows / elapsed:,.0f} rows/s"
            self.left = (
                f"{spell_duration(remaining * elapsed / gained)} left"
                if gained and remaining
                else ""
            )
            if now - self.drawn > _REDRAW_SECONDS:
                self.drawn = now
                self.live.update(self._view(), refresh=True)

    def epoch_ended(self, record: EpochRecord) -> None:
        if self.variant_of(record) == 0:  # The chart is of the first variant.
            with self.lock:
                self.by_epoch.setdefault(record["epoch"], []).append(record)

    def _view(self) -> RenderableType:
        total, done = self.total, sum(self.done.values())
        where = (
            f"epoch {len(self.by_epoch)}/{self.epochs}"
            if self.members == 1
            else f"{done / total:4.0%}"
        )
        bar = Table.grid(padding=(0, 2))
        bar.add_row(where, ProgressBar(total, done, width=24), self.speed, self.left)
        if not self.by_epoch:
            return bar
        epochs = list(self.by_epoch.values())
        curves = {
            key: [fmean(record[key] for record in records) for records in epochs]
            for key in self.shown
            if key in epochs[0][0]
        }
        legend = Text("   ").join(
            Text(f"{self.shown[key][0]} {spell_number(curve[-1])}", self.shown[key][1])
            for key, curve in curves.items()
        )
        losses = {
            self.shown[key][1]: curve for key, curve in curves.items() if key.endswith("loss")
        }
        chart = line_chart(losses, self.epochs, min(messages.width, 100) - 2, 7)
        return Group("", chart, legend, bar, "")
