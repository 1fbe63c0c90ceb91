"""Predicting one of several classes."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from nntrain.core.errors import InputError, SettingError
from nntrain.core.notices import notices
from nntrain.core.types import Array, Shape
from nntrain.core.wording import counted, listed, quoted, spell_number, suggest
from nntrain.layers import Dropout, Flatten, Reshape
from nntrain.layers.base import Graph, Stack
from nntrain.layers.softmax import softmax
from nntrain.losses import BinaryCrossEntropy, ClassLoss, CrossEntropy, Loss
from nntrain.network.head import Head
from nntrain.network.links import Link, from_the_end, link_of
from nntrain.network.planning import plan_stack
from nntrain.tasks.base import GraphOutput, Task
from nntrain.tasks.calibration import fit_temperature
from nntrain.tasks.decision import Decision
from nntrain.tasks.labels import (
    KEYS,
    LabelSettings,
    Matching,
    choose_matching,
    from_one_hot,
    label_key,
    require_few_classes,
    sorted_keys,
)
from nntrain.tasks.metrics import (
    Metrics,
    class_metrics,
    confusion_matrix,
    log_losses,
    ranking_metrics,
)
from nntrain.tasks.results import Results
from nntrain.tasks.scaling import standardized

_POSITIVE_NAMES = ("1", "true", "t", "yes", "y", "positive", "pos")
_TARGET_MEAN_CLASSES = 8
_MERGES_LISTED = 10
_IMBALANCED = 0.85
_BINARY_MONITORS = ("roc_auc", "average_precision")


class Classification(Task):
    """`y` holds a class index for each row, or `width` for a class that training never saw.

    The scores are logits: their softmax gives the probabilities.
    """

    kind = "classification"
    cells = "labels"
    error_metric = "log_loss"
    monitors: ClassVar[tuple[str, ...]] = (
        "accuracy",
        "balanced_accuracy",
        "macro_f1",
        "log_loss",
        *_BINARY_MONITORS,
    )
    curve_metrics: ClassVar[tuple[str, ...]] = ("accuracy", "macro_f1")
    tables: ClassVar[tuple[str, ...]] = ("classes", "confusion")
    plots: ClassVar[tuple[str, ...]] = ("confusion", "roc", "precision_recall", "calibration")
    output_name = "probabilities"
    recipe_dropout = 0.1
    recipe_loss: ClassVar[Mapping[str, Any]] = {"type": "cross_entropy", "label_smoothing": 0.1}
    kept_classes: ClassVar[int] = 100
    """Results keep the probabilities of this many."""

    classes: tuple[str, ...]
    positive: int | None = None
    """Of two classes, the one to detect."""
    dtype: str = "str"
    """The NumPy type in which Python gets the classes back."""
    matching: Matching = "spelling"
    imbalanced: bool = False
    """Whether always answering the commonest class would give a high accuracy."""

    # Reading the target

    @classmethod
    def from_column(
        cls, name: str, place: str, counts: Mapping[str, int], settings: LabelSettings, dtype: str
    ) -> Self:
        """Spellings of one label are merged into a class, which is named by the commonest."""
        matching = choose_matching(counts, settings)
        groups: dict[str, Counter[str]] = {}
        for label, count in counts.items():
            groups.setdefault(KEYS[matching](label), Counter())[label] = count
        if len(groups) < 2:
            raise InputError(
                f"{place}: the target {quoted(name)} has only one class, {listed(counts)}, so "
                "there is nothing to learn. Add rows of another class, or choose another target."
                + (" If these differ, set data.exact_labels: true." if len(counts) > 1 else "")
            )
        require_few_classes(name, place, len(groups))
        sizes = [group.total() for group in groups.values()]
        if not settings.chosen and sum(sizes) >= 20 and sizes.count(1) > 0.4 * sum(sizes):
            raise InputError(
                f"{place}: the target {quoted(name)} has {len(sizes):,} classes in "
                f"{counted(sum(sizes), 'row')}, such as {listed(counts, 3)}, which is too many to "
                "learn. If they are amounts, write them as numbers. If they really are classes, "
                "set data.task: classification."
            )
        keys = sorted_keys(groups)
        classes = tuple(groups[key].most_common(1)[0][0] for key in keys)
        merged = [group for key in keys if len(group := groups[key]) > 1]
        for group in merged[:_MERGES_LISTED]:
            notices.info(f"{listed(group)} are one class, {quoted(group.most_common(1)[0][0])}.")
        if merged:
            notices.info("To keep such labels apart, set data.exact_labels: true.")
        default = None
        if len(classes) == 2:  # The positive class is the one named like "yes", or else the rarer.
            default = max(
                (1, 0), key=lambda i: (keys[i] in _POSITIVE_NAMES, -groups[keys[i]].total())
            )
        elif settings.positive is not None:
            found = counted(len(classes), "class")
            raise SettingError(f"needs two classes, but there are {found}.", ("data", "positive"))
        task = cls(
            name=name,
            classes=classes,
            width=len(classes),
            positive=default,
            dtype=dtype,
            matching=matching,
            imbalanced=max(sizes) >= _IMBALANCED * sum(sizes),
        )
        return task.with_positive(settings.positive)

    @classmethod
    def from_array(cls, y: Array, place: str, settings: LabelSettings) -> Self:
        y = from_one_hot(y)
        labels, counts = np.unique(y, return_counts=True)
        by_label = dict(zip(map(str, labels), counts.tolist(), strict=True))
        dtype = y.dtype.name if y.dtype.kind in "iufb" else "str"
        return cls.from_column("y", place, by_label, settings, dtype)

    def encode(self, raw: Array, place: str) -> Array:
        if (raw := from_one_hot(raw)).ndim > 1:
            raise InputError(f"{place}: classification needs one label for each row of y. Check y.")
        labels, inverse = np.unique(raw, return_inverse=True)
        return np.asarray(self._indices(map(str, labels))[inverse])

    def known(self, y: Array) -> Array:
        return y < self.width

    @property
    def label_names(self) -> tuple[str, ...]:
        return self.classes

    def labels(self) -> Array:
        names = np.array(self.classes, dtype=object)
        if self.dtype == "bool":
            return np.array([label_key(name) == "true" for name in names])
        return names if self.dtype == "str" else names.astype(str).astype(self.dtype)

    def with_positive(self, label: str | None) -> Self:
        if label is None or self.positive is None:
            return self
        return self.model_copy(update={"positive": self._index(label, "data", "positive")})

    def settings(self) -> dict[str, Any]:
        if self.positive is None:
            return super().settings()
        return super().settings() | {"positive": self.classes[self.positive]}

    def _indices(self, labels: Iterable[str]) -> Array:
        key = KEYS[self.matching]
        known = {key(name): index for index, name in enumerate(self.classes)}
        return np.array([known.get(key(label), self.width) for label in labels], np.int64)

    def _index(self, label: str, *setting: str) -> int:
        if (index := int(self._indices([label])[0])) == self.width:
            hint = suggest(label, self.classes)
            raise SettingError(f"names {quoted(label)}, which is not a class. {hint}", setting)
        return index

    # What splits and encoders need to know about the target

    def strata(self, y: Array) -> Array:
        return y.astype(np.int16)

    def mean_columns(self, y: Array) -> Array:
        """An indicator for each of the commonest classes. The rarest class follows from them."""
        commonest = np.argsort(-np.bincount(y), kind="stable")
        count = min(max(len(commonest) - 1, 1), _TARGET_MEAN_CLASSES)
        return standardized(y[:, None] == commonest[:count])

    def lookup_error(self, bins: Array, y: Array) -> float:
        half, classes = len(y) // 2, y.max() + 1
        pairs, counts = np.unique(bins[:half] * classes + y[:half], return_counts=True)
        answers = np.full(bins.max() + 1, np.bincount(y[:half]).argmax())
        seen, labels = np.divmod(pairs[np.argsort(counts, kind="stable")], classes)
        answers[seen] = labels  # Each bin's commonest class is written last, and so stays.
        return float(np.mean(answers[bins[half:]] != y[half:]))

    # Training

    def output_width(self, stack: Stack, loss: Loss | None, given: Shape) -> int:
        if self.width > 2:
            return self.width
        binary = isinstance(loss, BinaryCrossEntropy) or link_of(stack[-1], (2,)) == "sigmoid"
        return 1 if binary else 2

    def accepts_output(self, output: Shape, loss: Loss) -> bool:
        one_for_two_classes = self.width == 2 and output == (1,) and loss.takes == "numbers"
        return output == (self.width,) or one_for_two_classes

    def default_loss(self, link: Link | None, output: Shape) -> Loss:
        binary = link == "sigmoid" or output == (1,)
        return BinaryCrossEntropy() if binary else CrossEntropy()

    def check_head(self, head: Head, shape: Shape) -> None:
        """Logits must be turned into probabilities exactly once, by the stack or by the loss."""
        name, last = head.loss.type_name(), head.stack[-1]
        place = ("model", len(head.stack) - 1)
        if not head.loss_takes_logits:
            if last.bounds != (0, 1) and head.link not in ("softmax", "sigmoid"):
                raise SettingError(
                    f'{name} on classes needs probabilities. End the model with "softmax", or '
                    "use cross_entropy.",
                    ("loss",),
                )
            return
        binary = isinstance(head.loss, BinaryCrossEntropy)
        if head.link is not None and (head.link == "sigmoid") != binary:
            partner = "cross_entropy" if binary else "binary_cross_entropy"
            raise SettingError(
                f"{last.type_name()} does not go with {name}, as its outputs are like those of a "
                f"{head.link}. Remove it, or use loss: {partner}.",
                place,
            )
        if not head.trained("fast"):
            raise SettingError('has nothing to train before it. Add "dense".', place)
        tops = reversed(plan_stack(head.stack, shape).plan.parts)
        ends = [(top, part) for top in tops for part in from_the_end(top)]
        for top, part in ends[1:] if head.link else ends:
            if link_of(part.layer, part.input_shape) in ("softmax", "sigmoid"):
                raise SettingError(
                    f"{part.layer.type_name()} gives probabilities, but they would be turned into "
                    "probabilities again. Keep one softmax or sigmoid, as the very last layer, or "
                    "use loss: mse.",
                    ("model", int(top.name)),
                )
            if not isinstance(part.layer, Dropout | Flatten | Reshape):
                break

    def check_targets(self, head: Head, y: Array) -> None:
        self.class_weights(head.loss, y)  # This refuses a weight for a class that does not exist.

    def suits_monitor(self, metric: str) -> bool:
        return super().suits_monitor(metric) and (self.width == 2 or metric not in _BINARY_MONITORS)

    @property
    def takes_threshold(self) -> bool:
        return self.width == 2

    def fit_scaling(
        self, head: Head, channels: int, y: Array, saved: tuple[Array, Array] | None
    ) -> tuple[Array, Array]:
        """Class weights add their logarithm to the logits, and the offset takes it out again."""
        weights = self.class_weights(head.loss, y)
        return np.ones(self.width), np.zeros(self.width) if weights is None else -np.log(weights)

    def loss_targets(
        self, y: Array, loss: Loss, output: Shape, scale: Array, offset: Array
    ) -> Array:
        if loss.takes == "classes":
            return y
        columns = [1] if output == (1,) else np.arange(self.width)
        return np.asarray(y[:, None] == columns, np.float32)

    def class_weights(self, loss: Loss, y: Array) -> Array | None:
        if not isinstance(loss, ClassLoss) or loss.class_weights is None:
            return None
        counts = self.counts(y)
        if isinstance(loss.class_weights, str):  # It is "balanced".
            weights = 1 / np.maximum(counts, 1)
        else:
            weights = np.ones(self.width)
            for name, weight in loss.class_weights.items():
                weights[self._index(name, "loss", "class_weights")] = weight
        return np.asarray(weights / np.average(weights, weights=counts))

    def baseline(self, y: Array) -> Array:
        counts = self.counts(y)
        return np.asarray(counts / counts.sum())

    def counts(self, y: Array) -> Array:
        return np.bincount(y, minlength=self.width)

    # From outputs to predictions

    def scores(self, head: Head, outputs: Array) -> Array:
        """A single output belongs to the second of two classes."""
        single = outputs.shape[1] == 1
        if not head.loss_takes_logits:  # The outputs are probabilities already.
            probabilities = np.hstack([1 - outputs, outputs]) if single else outputs
            return np.asarray(np.log(np.maximum(probabilities, 1e-30)))
        if single:
            return np.hstack([np.zeros_like(outputs), outputs])
        if isinstance(head.loss, BinaryCrossEntropy):
            return np.asarray(-np.logaddexp(0, -outputs))  # log(sigmoid(outputs))
        return outputs

    def estimates(self, scores: Array, decision: Decision) -> Array:
        probabilities = softmax(decision.calibrated(scores))
        if smoothing := decision.smoothing:
            probabilities += smoothing * (1 / self.width - probabilities)
        return probabilities

    def choose(self, probabilities: Array, decision: Decision) -> Array:
        """The decision rule, which gives each row's class index."""
        if decision.threshold is not None and self.positive is not None:
            detected = probabilities[:, self.positive] >= decision.threshold
            return np.where(detected, self.positive, 1 - self.positive)
        if decision.preference is not None:
            probabilities = probabilities * decision.preference
        chosen: Array = probabilities.argmax(axis=1)
        return chosen

    def predictions(self, estimates: Array, decision: Decision) -> Array:
        labels: Array = self.labels()[self.choose(estimates, decision)]
        return labels

    def output_columns(self, estimates: Array, decision: Decision) -> list[tuple[str, Array]]:
        chosen = np.array(self.classes, object)[self.choose(estimates, decision)]
        names = [f"probability_{name}" for name in self.classes]
        return [("prediction", chosen), *zip(names, estimates.T, strict=True)]

    def initial_decision(self, loss: Loss, y: Array, threshold: float | str | None) -> Decision:
        weights = self.class_weights(loss, y)
        return Decision(
            preference=None if weights is None else tuple(weights.tolist()),
            threshold=threshold if isinstance(threshold, float) else None,
        )

    def calibrate_on_validation(
        self, decision: Decision, scores: Array, truth: Array, weights: Array, shares: Array | None
    ) -> Decision:
        prior = np.zeros(self.width) if shares is None else np.log(np.maximum(shares, 1e-9))
        fitted = {
            "temperature": fit_temperature(scores - prior, prior, truth, weights / weights.mean()),
            "prior": None if shares is None else tuple(prior.tolist()),
            # With n rows, there can be no evidence for an error rate far below 1 / n.
            "smoothing": 0.1 / len(truth),
        }
        return decision.model_copy(update=fitted)

    def detections(self, results: Results) -> tuple[Array, Array] | None:
        if self.positive is None or not self.takes_threshold:
            return None
        return results.truth == self.positive, results.estimates[:, self.positive]

    def threshold_in_use(self, decision: Decision) -> float:
        """Class weights amount to a threshold too."""
        if decision.threshold is None and decision.preference and self.positive is not None:
            return decision.preference[1 - self.positive] / sum(decision.preference)
        return super().threshold_in_use(decision)

    def explained(self, estimates: Array, decision: Decision) -> dict[str, Array]:
        if self.positive is None:
            return {"": self.choose(estimates, decision)}
        return {"": np.full(len(estimates), self.positive)}

    # Scoring

    @property
    def summary_metrics(self) -> tuple[str, ...]:
        """The first must be one that a constant answer cannot win."""
        if not self.imbalanced:
            return "accuracy", "log_loss", "roc_auc"
        if self.width == 2:
            return "roc_auc", "average_precision", "balanced_accuracy", "log_loss"
        return "balanced_accuracy", "macro_f1", "log_loss"

    def metrics(self, results: Results) -> Metrics:
        metrics = class_metrics(results.truth, results.predicted, results.losses, self.width)
        if self.positive is not None:
            is_positive = results.truth == self.positive
            metrics |= ranking_metrics(is_positive, results.estimates[:, self.positive])
        return metrics

    def results(self, truth: Array, estimates: Array, decision: Decision) -> Results:
        names = self.classes if self.known(truth).all() else (*self.classes, "(not in training)")
        predicted, losses = self.choose(estimates, decision), log_losses(truth, estimates)
        confidence = estimates[np.arange(len(truth)), predicted]
        most = self.kept_classes
        kept = estimates if self.width <= most else estimates[:, :most].copy()
        return Results(truth, predicted, losses, kept, confidence, names, self.positive)

    def details(self, results: Results) -> dict[str, Any]:
        confusion = confusion_matrix(results.truth, results.predicted, len(results.names))
        return {"classes": list(results.names), "confusion": confusion.tolist()}

    # Descriptions

    def describe(self) -> str:
        line = f"Classification of {quoted(self.name)}: {listed(self.classes, 10)}"
        if self.positive is not None:
            line += f"; positive: {quoted(self.classes[self.positive])}"
        return line

    def describe_width(self) -> str:
        return counted(self.width, "class")

    def describe_baseline(self, baseline: Sequence[float]) -> str:
        return quoted(self.classes[int(np.argmax(baseline))], 20)

    def describe_decision(self, decision: Decision) -> list[str]:
        if self.positive is None:
            return []
        name, threshold = self.classes[self.positive], self.threshold_in_use(decision)
        return [
            f"The positive class is {quoted(name)}, "
            f"predicted from probability {spell_number(threshold)}."
        ]

    def describe_rare_classes(self, results: Results) -> list[str]:
        if self.width == 2 and not self.imbalanced:
            return []
        truth, predicted = results.truth, results.predicted
        support = np.bincount(truth, minlength=self.width)[: self.width]
        if self.width > 2:
            missed = [self.classes[k] for k in np.setdiff1d(np.flatnonzero(support), predicted)]
            fix = (
                "To favour rare classes, set loss: {type: cross_entropy, class_weights: balanced}."
            )
            return [f"The model never predicts {listed(missed)}. {fix}"] if missed else []
        rare = int(support.argmin())
        flagged = predicted == rare
        line = (
            f"The model flags {flagged.sum():,} of {counted(len(truth), self.answer_name)} as "
            f"{quoted(self.classes[rare])}, and finds {np.sum(truth[flagged] == rare):,} of the "
            f"{support[rare]:,} that are."
        )
        if flagged.sum() < support[rare]:
            way = "a lower" if rare == self.positive else "a higher"
            line += f" To flag more, give {way} --threshold, or --threshold f1."
        return [line]

    def describe_row(self, results: Results, row: int) -> tuple[str, str]:
        chosen = results.predicted[row]
        predicted = f"{results.names[chosen]} ({results.confidence[row]:.0%})"
        return results.names[results.truth[row]], predicted

    # ONNX

    def export_scores(self, head: Head, outputs: str, output: Shape, onnx: Graph) -> str:
        single = output == (1,)
        if not head.loss_takes_logits:
            if single:
                outputs = onnx.Concat(onnx.Sub(1.0, outputs), outputs, axis=1)
            return onnx.Log(onnx.Max(outputs, 1e-30))
        if single:
            return onnx.Concat(onnx.Sub(outputs, outputs), outputs, axis=1)
        if isinstance(head.loss, BinaryCrossEntropy):
            return onnx.Neg(onnx.Softplus(onnx.Neg(outputs)))
        return outputs

    def export_estimates(self, scores: str, decision: Decision, onnx: Graph) -> tuple[str, Shape]:
        probabilities = onnx.Softmax(decision.export_calibrated(scores, onnx))
        kept, spread = (
            np.float64(1 - decision.smoothing),
            np.float64(decision.smoothing / self.width),
        )
        return onnx.Add(onnx.Mul(probabilities, kept), spread), (self.width,)

    def export_outputs(
        self, estimates: str, shape: Shape, decision: Decision, onnx: Graph
    ) -> list[GraphOutput]:
        """The prediction is `choose`, and then the class's name."""
        outputs = super().export_outputs(estimates, shape, decision, onnx)
        if self.answers > 1:
            return outputs
        if decision.threshold is not None and self.positive is not None:
            own = onnx.Gather(estimates, self.positive, axis=1)
            detected = onnx.GreaterOrEqual(own, np.float64(decision.threshold))
            index = onnx.Where(detected, self.positive, 1 - self.positive)
        else:
            weighed = onnx.Mul(estimates, np.array(decision.preference or 1.0))
            index = onnx.ArgMax(weighed, axis=1, keepdims=0)
        names = onnx.LabelEncoder(
            index, domain="ai.onnx.ml", keys_int64s=range(self.width), values_strings=self.classes
        )
        return [*outputs, GraphOutput("prediction", names, object, ())]

    def export_metadata(self, decision: Decision) -> dict[str, str]:
        metadata = super().export_metadata(decision) | {"classes": json.dumps(self.classes)}
        if self.positive is not None:
            metadata["positive"] = self.classes[self.positive]
        rule = decision.model_dump(include={"threshold", "preference"}, exclude_none=True)
        return metadata | {name: json.dumps(value) for name, value in rule.items()}
