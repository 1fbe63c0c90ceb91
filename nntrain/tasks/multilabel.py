"""Predicting which of several labels a row has. It may have any number of them."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from nntrain.core.errors import InputError, SettingError
from nntrain.core.notices import notices
from nntrain.core.types import Array, Shape
from nntrain.core.wording import counted, listed, quoted, spell_number
from nntrain.layers.activations import sigmoid
from nntrain.layers.base import Graph
from nntrain.losses import BinaryCrossEntropy, Loss
from nntrain.network.head import Head
from nntrain.network.links import Link
from nntrain.tasks.base import GraphOutput, Task
from nntrain.tasks.calibration import fit_temperature
from nntrain.tasks.classification import Classification
from nntrain.tasks.decision import Decision
from nntrain.tasks.labels import LabelSettings, label_key, require_few_classes, sorted_keys
from nntrain.tasks.lists import NO_SEPARATOR, is_bracketed, items_in, separator_of
from nntrain.tasks.metrics import Metrics, label_scores
from nntrain.tasks.results import Results
from nntrain.tasks.scaling import center_and_scale, standardized

_TARGET_MEAN_LABELS = 8


class MultiLabel(Task):
    """`y` is (rows, labels) of 0 and 1, with NaN for a gap. The scores are each label's logit."""

    kind = "multilabel"
    cells = "labels"
    empty_is_target = True
    names_explained = True
    default_threshold = "f1"
    error_metric = "log_loss"
    monitors = ("average_precision", "macro_f1", "log_loss")
    curve_metrics = ("average_precision",)
    tables = ("labels",)
    plots = ()
    output_name = "probabilities"
    recipe_dropout = 0.2

    classes: tuple[str, ...]
    separator: str = ";"
    """What stands between labels in a cell, with any space after it."""
    columns: tuple[Classification, ...] = ()
    """If each label is a column of yes and no."""

    # Reading the target

    @classmethod
    def from_column(
        cls, name: str, place: str, counts: Mapping[str, int], settings: LabelSettings, dtype: str
    ) -> Self:
        """Each label is named by its commonest spelling."""
        mark = separator_of(counts)
        if mark == NO_SEPARATOR and all(is_bracketed(text) or " " not in text for text in counts):
            mark = ";"
        spellings: dict[str, Counter[str]] = {}
        for text, count in counts.items():
            for label in items_in(text, mark):
                spellings.setdefault(label_key(label), Counter())[label] += count
        if len(spellings) < 2:
            raise InputError(
                f"{place}: the target {quoted(name)} has fewer than two labels. Separate them by "
                '";", or set data.task: classification.'
            )
        require_few_classes(name, place, len(spellings))
        if empty := counts.get(""):
            notices.info(
                f"{place}: an empty {quoted(name)}, as in {counted(empty, 'row')}, means no "
                "labels. If it means not labelled yet, set data.missing to ['']."
            )
        is_spaced = sum(f"{mark} " in text for text in counts) > sum(mark in t for t in counts) / 2
        classes = tuple(spellings[key].most_common(1)[0][0] for key in sorted_keys(spellings))
        return cls(name=name, width=len(classes), classes=classes, separator=mark + " " * is_spaced)

    @classmethod
    def of_columns(cls, columns: Sequence[Classification]) -> Self:
        names = tuple(own.name for own in columns)
        return cls(name=", ".join(names), width=len(names), classes=names, columns=tuple(columns))

    @classmethod
    def from_array(cls, y: Array, place: str, settings: LabelSettings) -> Self:
        if y.ndim == 1 and y.dtype.kind == "U":
            return cls.from_column("y", place, Counter(y.tolist()), settings, "str")
        width = y[0].size
        return cls(name="y", width=width, classes=tuple(map(str, range(width))))

    def encode(self, raw: Array, place: str) -> Array:
        """A label that training never saw is left out."""
        if raw.ndim == 1 and raw.dtype.kind in "UO":
            y = np.zeros((len(raw), self.width + 1), np.float32)
            for row, text in zip(y, raw, strict=True):
                row[[self._position(own) for own in self._labels_in(text)]] = 1
            if y[:, -1].any():
                new = (own for text in raw[y[:, -1] > 0] for own in self._labels_in(text))
                unseen = dict.fromkeys(own for own in new if self._position(own) < 0)
                notices.warning(
                    f"{place}: training lacked {listed(unseen, 6)}. Such labels are never "
                    "predicted, and the scores leave them out."
                )
            return y[:, :-1].copy()
        if raw.shape[1:] != (self.width,) or not np.isin(raw[raw == raw], (0, 1)).all():
            raise InputError(
                f"{place}: y needs rows of 0 and 1, for {self.describe_width()}. Check y."
            )
        return raw.astype(np.float32)

    def _labels_in(self, text: str) -> list[str]:
        """A later file may separate with commas what training separated otherwise."""
        items = items_in(text, self.separator[0])
        parts = ([own] if self._position(own) >= 0 else own.split(",") for own in items)
        return [label for own in parts for label in own]

    def _position(self, label: str) -> int:
        return self._positions.get(label_key(label), -1)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {label_key(name): index for index, name in enumerate(self.classes)}

    def column_tasks(self) -> Sequence[Task]:
        return self.columns or [self]

    def from_columns(self, y: Array) -> Array:
        is_yes = y == [own.positive for own in self.columns]
        is_yes_or_no = (y == 0) | (y == 1)
        return np.where(is_yes_or_no, is_yes, np.nan).astype(np.float32)

    @property
    def label_names(self) -> tuple[str, ...]:
        return self.classes

    def labels(self) -> Array:
        return np.array(self.classes, object)

    # What splits and encoders need to know about the target

    def strata(self, y: Array) -> Array:
        """Each row's rarest label."""
        rarity = 1 / (1 + np.nansum(y, axis=0))
        return np.asarray(((y == 1) * rarity).argmax(axis=1), np.int16)

    def mean_columns(self, y: Array) -> Array:
        commonest = np.argsort(-np.nansum(y, axis=0), kind="stable")[:_TARGET_MEAN_LABELS]
        return np.nan_to_num(standardized(y[:, commonest]))

    # Training

    def default_loss(self, link: Link | None, output: Shape) -> Loss:
        return BinaryCrossEntropy()

    def check_head(self, head: Head, shape: Shape) -> None:
        if not isinstance(head.loss, BinaryCrossEntropy) or head.loss.class_weights:
            message = "must be binary_cross_entropy, without class weights, for labels that may go "
            raise SettingError(f"{message}together. Or set data.task: regression.", ("loss",))
        if head.link not in (None, "sigmoid"):
            message = 'makes the labels exclude each other. Remove it, or use "sigmoid".'
            raise SettingError(message, ("model", len(head.stack) - 1))

    def check_targets(self, head: Head, y: Array) -> None:
        pass

    @property
    def takes_threshold(self) -> bool:
        return True

    def fit_scaling(
        self, head: Head, channels: int, y: Array, saved: tuple[Array, Array] | None
    ) -> tuple[Array, Array]:
        return np.ones(self.width), np.zeros(self.width)

    def loss_targets(
        self, y: Array, loss: Loss, output: Shape, scale: Array, offset: Array
    ) -> Array:
        return np.nan_to_num(y)  # Gaps have a weight of 0.

    def first_bias(self, y: Array) -> Array:
        """The log odds. A rare label's would take most of the training to reach."""
        shares = self.baseline(y)
        return np.asarray(np.log(shares / (1 - shares)))

    def losses_in_a_row(self, y: Array) -> int:
        return self.width if np.isnan(y.min(initial=0)) else 1

    def baseline(self, y: Array) -> Array:
        return np.clip(center_and_scale(y)[0], 0.5 / len(y), 1 - 0.5 / len(y))

    # From outputs to predictions

    def estimates(self, scores: Array, decision: Decision) -> Array:
        return np.asarray(sigmoid(decision.calibrated(scores)))

    def predictions(self, estimates: Array, decision: Decision) -> Array:
        return (estimates >= self.threshold_in_use(decision)).astype(np.int64)

    def output_columns(self, estimates: Array, decision: Decision) -> list[tuple[str, Array]]:
        cells = np.array(list(map(self._joined, self.predictions(estimates, decision))), object)
        names = [f"probability_{name}" for name in self.classes]
        return [("prediction", cells), *zip(names, estimates.T, strict=True)]

    def _joined(self, flags: Array) -> str:
        return self.separator.join(self.classes[index] for index in np.flatnonzero(flags == 1))

    def initial_decision(self, loss: Loss, y: Array, threshold: float | str | None) -> Decision:
        return Decision(threshold=threshold if isinstance(threshold, float) else None)

    def calibrate_on_validation(
        self, decision: Decision, scores: Array, truth: Array, weights: Array, shares: Array | None
    ) -> Decision:
        """Each label of each row is a choice of two classes, and all share one temperature."""
        prior = np.zeros(self.width) if shares is None else np.log(shares / (1 - shares))
        rows, labels = np.nonzero(self.has_target(truth))
        logits, offsets = (
            np.column_stack([np.zeros(len(rows)), own])
            for own in (scores[rows, labels] - prior[labels], prior[labels])
        )
        answers, weights = truth[rows, labels].astype(int), weights[rows] / weights.mean()
        temperature = fit_temperature(logits, offsets, answers, weights)
        return decision.model_copy(
            update={"temperature": temperature, "prior": tuple(prior.tolist())}
        )

    def detections(self, results: Results) -> tuple[Array, Array]:
        given = self.has_target(results.truth)
        return results.truth[given] == 1, results.estimates[given]

    def explained(self, estimates: Array, decision: Decision) -> dict[str, Array]:
        return {"": estimates.argmax(axis=1)}

    # Scoring

    @property
    def summary_metrics(self) -> tuple[str, ...]:
        return "average_precision", "micro_f1", "macro_f1"

    def metrics(self, results: Results) -> Metrics:
        """Means over labels leave out those that no row has."""
        each = label_scores(results.truth, results.predicted, results.estimates)
        seen = each.rows > 0
        total = each.rows.sum() + each.flagged.sum()
        return {
            "rows": len(results.truth),
            "average_precision": float(each.average_precision[seen].mean()) if seen.any() else None,
            "micro_f1": float(2 * each.hits.sum() / total) if total else None,
            "macro_f1": float(each.f1[seen].mean()) if seen.any() else None,
            "log_loss": self.error(results),
        }

    def results(self, truth: Array, estimates: Array, decision: Decision) -> Results:
        given, chances = self.has_target(truth), np.where(truth == 1, estimates, 1 - estimates)
        losses = -np.sum(np.log(np.maximum(chances, 1e-15)), axis=1, where=given)
        losses /= np.maximum(given.sum(axis=1), 1)
        predicted = self.predictions(estimates, decision).astype(np.int8)
        return Results(truth, predicted, losses, estimates, estimates.max(axis=1), self.classes)

    def details(self, results: Results) -> dict[str, Any]:
        return {"labels": list(self.classes)}

    # Descriptions

    def describe(self) -> str:
        return f"Any number of the labels {listed(self.classes, 10)}"

    def describe_width(self) -> str:
        return counted(self.width, "label")

    def describe_baseline(self, baseline: Sequence[float]) -> str:
        return "each label's share"

    def describe_decision(self, decision: Decision) -> list[str]:
        threshold = spell_number(self.threshold_in_use(decision))
        return [f"A label is predicted from probability {threshold}."]

    def describe_row(self, results: Results, row: int) -> tuple[str, str]:
        actual, predicted = self._joined(results.truth[row]), self._joined(results.predicted[row])
        return actual or "(none)", predicted or "(none)"

    # ONNX

    def export_estimates(self, scores: str, decision: Decision, onnx: Graph) -> tuple[str, Shape]:
        return onnx.Sigmoid(decision.export_calibrated(scores, onnx)), (self.width,)

    def export_outputs(
        self, estimates: str, shape: Shape, decision: Decision, onnx: Graph
    ) -> list[GraphOutput]:
        flags = onnx.GreaterOrEqual(estimates, np.float64(self.threshold_in_use(decision)))
        outputs = super().export_outputs(estimates, shape, decision, onnx)
        return [*outputs, GraphOutput("prediction", flags, bool, shape)]

    def export_metadata(self, decision: Decision) -> dict[str, str]:
        own = {"classes": self.classes, "threshold": self.threshold_in_use(decision)}
        return super().export_metadata(decision) | {key: json.dumps(own[key]) for key in own}
