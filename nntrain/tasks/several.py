"""Predicting several targets, of any mix of classes and numbers, with one network."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from nntrain.core.errors import InputError, SettingError
from nntrain.core.types import Array, Shape
from nntrain.core.wording import counted, quoted
from nntrain.layers import Layer
from nntrain.layers.base import Graph
from nntrain.losses import Joint, Loss, TargetLoss
from nntrain.network.head import Head
from nntrain.network.links import Link
from nntrain.tasks.base import GraphOutput, Output, Task
from nntrain.tasks.classification import Classification
from nntrain.tasks.decision import Decision
from nntrain.tasks.labels import LabelSettings
from nntrain.tasks.metrics import Metrics
from nntrain.tasks.regression import Regression
from nntrain.tasks.results import Results

_NEEDS_COLUMNS = "several targets must be columns of a table. Name each with --target."


class _Target(NamedTuple):
    task: Task
    column: int
    """Of `y`."""
    outputs: slice

    def given(self, y: Array) -> tuple[Array, Array]:
        """The rows that have this target, and their `y` as its own task holds it."""
        rows = np.flatnonzero(~np.isnan(y[:, self.column]))
        values = y[rows, self.column]
        return rows, values.astype(int) if self.task.cells == "labels" else values[:, None]

    def y(self, y: Array) -> Array:
        return self.given(y)[1]

    def decision(self, decision: Decision) -> Decision:
        return decision.parts[self.column] if decision.parts else Decision()

    def head(self, head: Head) -> Head:
        assert isinstance(head.loss, Joint)
        return Head(head.stack, head.loss.parts[self.column].loss)

    def named(self, column: str) -> str:
        """As in prediction_price, or probability_churn_yes."""
        kind, _, rest = column.partition("_")
        return "_".join(filter(None, (kind, self.task.name, rest)))


class Several(Task):
    """`y` has a column for each target, with a class's index or a number, and NaN for a gap. Scores
    and estimates are those of each target's own task, side by side.
    """

    kind = "several"
    cells = "labels"
    error_metric = "error"
    monitors = ()
    curve_metrics = ("error",)
    tables = ()
    plots = ()
    output_name = "prediction"
    recipe_dropout = 0.05

    parts: tuple[Classification | Regression, ...]
    units: tuple[float, ...]
    """The size of each target's losses: a number's variance, or 1 for classes."""

    @cached_property
    def _targets(self) -> list[_Target]:
        ends = pairwise(accumulate((part.width for part in self.parts), initial=0))
        return [_Target(self.parts[i], i, slice(*span)) for i, span in enumerate(ends)]

    # Reading the target

    @classmethod
    def of_columns(cls, parts: Sequence[Any], variances: Array) -> Self:
        pairs = zip(parts, variances.tolist(), strict=True)
        units = tuple(1.0 if part.cells == "labels" else own or 1.0 for part, own in pairs)
        name, width = ", ".join(part.name for part in parts), sum(part.width for part in parts)
        return cls(name=name, width=width, parts=tuple(parts), units=units)

    @classmethod
    def from_column(
        cls, name: str, place: str, counts: Mapping[str, int], settings: LabelSettings, dtype: str
    ) -> Self:
        raise InputError(f"{place}: {_NEEDS_COLUMNS}")

    @classmethod
    def from_array(cls, y: Array, place: str, settings: LabelSettings) -> Self:
        raise InputError(f"{place}: {_NEEDS_COLUMNS}")

    def encode(self, raw: Array, place: str) -> Array:
        raise InputError(f"{place}: {_NEEDS_COLUMNS}")

    def known(self, y: Array) -> Array:
        return np.asarray(
            ~np.any(
                y >= [part.width if part.label_names else np.inf for part in self.parts], axis=1
            )
        )

    def column_tasks(self) -> Sequence[Task]:
        return self.parts

    @property
    def label_names(self) -> tuple[str, ...]:
        return tuple(name for part in self.parts for name in part.label_names)

    def settings(self) -> dict[str, Any]:
        return {}

    # What splits and encoders need to know about the target

    def strata(self, y: Array) -> Array:
        """Those of the first target that has classes, or else of the first."""
        target = min(self._targets, key=lambda own: own.task.cells != "labels")
        (rows, own), strata = target.given(y), np.zeros(len(y), np.int16)
        if len(rows):
            strata[rows] = 1 + target.task.strata(own)
        return strata

    def mean_columns(self, y: Array) -> Array:
        blocks = []
        for target, rows, own in self._present(y):
            columns = target.task.mean_columns(own)
            blocks.append(np.zeros((len(y), columns.shape[1]), np.float32))
            blocks[-1][rows] = columns
        return np.hstack(blocks)

    def lookup_error(self, bins: Array, y: Array) -> float:
        """The least share of any target's error that is left, as a leak of one is enough."""
        shares = [1.0]
        for target, rows, own in self._present(y):
            if len(rows) > 1 and (whole := target.task.lookup_error(0 * bins[rows], own)):
                shares.append(target.task.lookup_error(bins[rows], own) / whole)
        return min(shares)

    def _present(self, y: Array) -> Iterator[tuple[_Target, Array, Array]]:
        found = ((target, *target.given(y)) for target in self._targets)
        return (own for own in found if len(own[1]))

    # Training

    def default_loss(self, link: Link | None, output: Shape) -> Loss:
        losses = (
            TargetLoss(outputs=p.width, loss=p.default_loss(None, (p.width,))) for p in self.parts
        )
        return Joint(parts=tuple(losses))

    def check_head(self, head: Head, shape: Shape) -> None:
        if head.link or head.stack[head.bounding_layer].bounds != Layer.bounds:
            message = "would apply to all the targets' outputs together. Remove it."
            raise SettingError(message, ("model", head.bounding_layer))
        widths = [part.width for part in self.parts]
        if not isinstance(head.loss, Joint) or [own.outputs for own in head.loss.parts] != widths:
            message = f"must be joint, with parts of {widths} outputs. Or leave it out."
            raise SettingError(message, ("loss",))
        for target in self._targets:
            target.task.check_head(own := target.head(head), shape)
            if getattr(own.loss, "class_weights", None):
                raise SettingError(
                    "cannot weigh the classes of several targets. Remove that.", ("loss",)
                )

    def check_targets(self, head: Head, y: Array) -> None:
        for target in self._targets:
            target.task.check_targets(target.head(head), target.y(y))

    @property
    def takes_threshold(self) -> bool:
        return any(part.takes_threshold for part in self.parts)

    def fit_scaling(
        self, head: Head, channels: int, y: Array, saved: tuple[Array, Array] | None
    ) -> tuple[Array, Array]:
        scale, offset = np.ones(self.width), np.zeros(self.width)
        for target, _, own in self._present(y):
            found = target.task.fit_scaling(target.head(head), 1, own, None)
            scale[target.outputs], offset[target.outputs] = found
        return saved or (scale, offset)

    def loss_targets(
        self, y: Array, loss: Loss, output: Shape, scale: Array, offset: Array
    ) -> Array:
        targets = np.full((len(y), self.width), np.nan, np.float32)
        for target, rows, own in self._present(y):
            at = target.outputs
            if target.task.cells == "numbers":
                targets[rows, at] = (own - offset[at]) / scale[at]
            else:
                known = target.task.known(own)
                targets[rows[known], at] = own[known, None] == np.arange(target.task.width)
        return targets

    def baseline(self, y: Array) -> Array:
        baseline = np.zeros(self.width)
        for target, _, own in self._present(y):
            baseline[target.outputs] = target.task.baseline(own)
        return baseline

    # From outputs to predictions

    def scores(self, head: Head, outputs: Array) -> Array:
        return np.hstack(
            [t.task.scores(t.head(head), outputs[:, t.outputs]) for t in self._targets]
        )

    def estimates(self, scores: Array, decision: Decision) -> Array:
        return np.hstack(
            [t.task.estimates(scores[:, t.outputs], t.decision(decision)) for t in self._targets]
        )

    def predictions(self, estimates: Array, decision: Decision) -> Array:
        """A record for each row, with a field for each target."""
        each = [
            t.task.predictions(estimates[:, t.outputs], t.decision(decision)) for t in self._targets
        ]
        records = np.empty(
            len(estimates), [(p.name, own.dtype) for p, own in zip(self.parts, each, strict=True)]
        )
        for part, own in zip(self.parts, each, strict=True):
            records[part.name] = own
        return records

    def output_columns(self, estimates: Array, decision: Decision) -> list[tuple[str, Array]]:
        return [
            (t.named(name), values)
            for t in self._targets
            for name, values in t.task.output_columns(estimates[:, t.outputs], t.decision(decision))
        ]

    def _each(self, decision: Decision, changed: Mapping[int, Decision]) -> Decision:
        return Decision(
            parts=tuple(changed.get(t.column, t.decision(decision)) for t in self._targets)
        )

    def initial_decision(self, loss: Loss, y: Array, threshold: float | str | None) -> Decision:
        return (
            self.with_threshold(Decision(), threshold)
            if isinstance(threshold, float)
            else Decision()
        )

    def calibrate_on_training(self, decision: Decision, y: Array) -> Decision:
        changed = {
            t.column: t.task.calibrate_on_training(t.decision(decision), own)
            for t, _, own in self._present(y)
        }
        return self._each(decision, changed)

    def calibrate_on_validation(
        self, decision: Decision, scores: Array, truth: Array, weights: Array, shares: Array | None
    ) -> Decision:
        changed = {}
        for t, rows, own in self._present(truth):
            rows, own = rows[known := t.task.known(own)], own[known]
            own_shares = None if shares is None else shares[t.outputs]
            if weights[rows].any():
                changed[t.column] = t.task.calibrate_on_validation(
                    t.decision(decision), scores[rows, t.outputs], own, weights[rows], own_shares
                )
        return self._each(decision, changed)

    def with_curve(self, decision: Decision, results: Results) -> Decision:
        changed = {
            t.column: t.task.with_curve(t.decision(decision), own)
            for t, own in self._split(results)
        }
        return self._each(decision, changed)

    def with_threshold(self, decision: Decision, wanted: float | str) -> Decision:
        taking = (t for t in self._targets if t.task.takes_threshold)
        return self._each(
            decision,
            {t.column: t.task.with_threshold(t.decision(decision), wanted) for t in taking},
        )

    def numbers(self) -> list[Output]:
        return [
            Output(f"_{t.task.name}", t.outputs.start, t.column)
            for t in self._targets
            if t.task.numbers()
        ]

    def limits(self, decision: Decision) -> Array:
        return np.hstack([t.task.limits(t.decision(decision)) for t in self._targets])

    def explained(self, estimates: Array, decision: Decision) -> dict[str, Array]:
        return {
            f"_{t.task.name}": t.outputs.start
            + t.task.explained(estimates[:, t.outputs], t.decision(decision))[""]
            for t in self._targets
        }

    # Scoring

    @property
    def summary_metrics(self) -> tuple[str, ...]:
        return "error", *(f"{part.main_metric} of {part.name}" for part in self.parts)

    def metrics(self, results: Results) -> Metrics:
        metrics: Metrics = {"rows": len(results.truth), "error": self.error(results)}
        for target, own in self._split(results):
            found, task = target.task.metrics(own), target.task
            metrics |= {
                f"{key} of {task.name}": found[key] for key in task.summary_metrics if key in found
            }
        return metrics

    def error(self, results: Results) -> float:
        """The mean over targets of the log loss, or of the squared error over the variance."""
        return float(
            np.mean([own.losses.mean() / self.units[t.column] for t, own in self._split(results)])
        )

    def results(self, truth: Array, estimates: Array, decision: Decision) -> Results:
        predicted, losses = np.full(truth.shape, np.nan), np.zeros(len(truth))
        for t, rows, y in self._present(truth):
            own = t.task.results(y, estimates[rows, t.outputs], t.decision(decision))
            predicted[rows, t.column] = own.predicted.ravel()
            losses[rows] += own.losses / self.units[t.column]
        losses /= np.sum(truth == truth, axis=1)
        return Results(truth, predicted, losses, estimates, np.full(len(truth), np.nan))

    def _split(self, results: Results) -> Iterator[tuple[_Target, Results]]:
        for t, rows, y in self._present(results.truth):
            own = t.task.results(y, results.estimates[rows, t.outputs], Decision())
            yield t, replace(own, predicted=t.y(results.predicted))

    def parts_of(
        self, results: Results, decision: Decision
    ) -> list[tuple[Task, Results, Decision]]:
        return [(t.task, own, t.decision(decision)) for t, own in self._split(results)]

    def details(self, results: Results) -> dict[str, Any]:
        return {"targets": {t.task.name: t.task.metrics(own) for t, own in self._split(results)}}

    def mistake_sizes(self, results: Results, rows: Array) -> Array:
        return np.asarray(results.losses[rows])

    # Descriptions

    def describe(self) -> str:
        return ". ".join(part.describe() for part in self.parts)

    def describe_width(self) -> str:
        return f"{counted(self.width, 'output')} in {len(self.parts)} targets"

    def describe_baseline(self, baseline: Sequence[float]) -> str:
        return "each target's mean or commonest class"

    def describe_rare_classes(self, results: Results) -> list[str]:
        found = ((t.task, t.task.describe_rare_classes(own)) for t, own in self._split(results))
        return [f"{quoted(task.name)}: {line}" for task, lines in found for line in lines]

    def describe_row(self, results: Results, row: int) -> tuple[str, str]:
        each = [
            (t.task.name, t.task.describe_row(own, 0))
            for t, own in self._split(results.of(np.array([row])))
        ]
        actual, predicted = ("; ".join(f"{name}: {pair[i]}" for name, pair in each) for i in (0, 1))
        return actual, predicted

    # ONNX

    def export_scores(self, head: Head, outputs: str, output: Shape, onnx: Graph) -> str:
        each = (
            t.task.export_scores(t.head(head), _sliced(outputs, t, onnx), (t.task.width,), onnx)
            for t in self._targets
        )
        return onnx.Concat(*each, axis=1)

    def export_estimates(self, scores: str, decision: Decision, onnx: Graph) -> tuple[str, Shape]:
        each = (
            t.task.export_estimates(_sliced(scores, t, onnx), t.decision(decision), onnx)[0]
            for t in self._targets
        )
        return onnx.Concat(*each, axis=1), (self.width,)

    def export_outputs(
        self, estimates: str, shape: Shape, decision: Decision, onnx: Graph
    ) -> list[GraphOutput]:
        outputs = []
        for t in self._targets:
            shape = () if t.task.numbers() else (t.task.width,)
            own = t.task.export_outputs(
                _sliced(estimates, t, onnx), shape, t.decision(decision), onnx
            )
            outputs += [output._replace(name=t.named(output.name)) for output in own]
        return outputs

    def export_metadata(self, decision: Decision) -> dict[str, str]:
        each = ((t, t.task.export_metadata(t.decision(decision))) for t in self._targets)
        return {
            t.named(key): value for t, own in each for key, value in own.items() if key != "target"
        }

    def magnitudes(self, estimates: Array, scale: Array) -> Array:
        return np.hstack(
            [t.task.magnitudes(estimates[:, t.outputs], scale[t.outputs]) for t in self._targets]
        )


def _sliced(values: str, target: _Target, onnx: Graph) -> str:
    return onnx.Slice(values, [target.outputs.start], [target.outputs.stop], [1])
