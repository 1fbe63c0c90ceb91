"""The sections of a config."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from nntrain.core.errors import SettingError
from nntrain.core.options import Options, option
from nntrain.data.encoding.augmentation import Augmentation
from nntrain.data.options import DataOptions, Source
from nntrain.layers import Reshape
from nntrain.layers.base import Stack
from nntrain.losses import Loss
from nntrain.optimizers import Adam, Optimizer
from nntrain.schedules import Constant, Schedule
from nntrain.tasks import TASKS
from nntrain.tasks.thresholds import read_threshold

MOST_VARIANTS = 100

Threshold = Annotated[float | str, BeforeValidator(read_threshold)]
if TYPE_CHECKING:
    Monitor = str
else:
    Monitor = Literal["loss", *(metric for task in TASKS.values() for metric in task.monitors)]


class TrainingOptions(Options):
    """How long to train, and what to keep."""

    epochs: int = option(30, "Passes over the training rows.", gt=0, le=1_000_000)
    steps_per_epoch: int | None = option(
        None,
        "End each epoch after this many steps, if the rows would give more.",
        gt=0,
        exclude_if=lambda steps: steps is None,
    )
    batch_size: int = option(128, "Rows in each step.", gt=0)
    seed: int = option(0, "Decides the split, the first weights, shuffling and dropout.", ge=0)
    patience: int | None = option(None, "Stop after this many epochs without a new best.", gt=0)
    monitor: Monitor = option("loss", "The validation score that picks the best epoch.")
    folds: int = option(
        1,
        "Train this many members, each validated on its own part of the rows, and average them.",
        ge=1,
        le=100,
    )
    average: float = option(
        0.0, "Validate and keep a moving average of the weights, over this many epochs.", ge=0
    )
    calibrate: bool = option(
        False,
        "For classes, fit a temperature on validation rows. For numbers, keep predictions within "
        "the training targets' range, except along a steady trend past an input's range.",
    )
    threshold: Threshold | None = option(
        None,
        "The probability from which the positive class is predicted. Or choose it on validation "
        "rows: f1, macro_f1, accuracy, balanced_accuracy, or a floor such as recall=0.9.",
    )
    precision: Literal["float32", "bfloat16"] = option(
        "float32",
        "Of the factors of large products. No processor has a bfloat16 kernel so far, and without "
        "one, training says so and uses float32.",
        exclude_if=lambda precision: precision == "float32",
    )
    init_from: Annotated[Path, AfterValidator(lambda path: path.absolute())] | None = option(
        None, "A run whose weights and preprocessing to start from."
    )
    augment: Augmentation = Field(
        default_factory=Augmentation, description="Random changes to training images."
    )


class Variant(Options):
    """One of the configs that an ensemble combines. All are trained on the same folds."""

    weight: float | None = option(
        None,
        "Its share of the answer. Left out, the validation rows choose the shares.",
        gt=0,
        le=1e6,
    )
    settings: dict[str, Any] = option(
        {}, "How it differs from the rest of the config, in the keys that --set takes."
    )


class Config(Options):
    """Everything that decides a training run."""

    data: DataOptions = option(..., "Where the data is, and how to read it.")
    model: Stack | None = option(
        None, "The layers. Left out, they and the recipe are chosen from the data.", min_length=1
    )
    loss: Annotated[Loss, Loss.field()] | None = option(
        None, "By default, cross-entropy for classes and mse for numbers."
    )
    optimizer: Annotated[Optimizer, Optimizer.field()] = Field(
        default_factory=Adam, description="By default, adam."
    )
    schedule: Annotated[Schedule, Schedule.field()] = Field(
        default_factory=Constant, description="By default, constant."
    )
    training: TrainingOptions = Field(
        default_factory=TrainingOptions, description="How long to train, and what to keep."
    )
    ensemble: tuple[Variant, ...] = option(
        (),
        "Variants of this config to train in its place, and to average.",
        max_length=MOST_VARIANTS,
        exclude_if=lambda ensemble: not ensemble,
    )
    search: dict[str, Any] = option({}, "What `tune` varies. Other commands pass over it.")

    def reads_by_position(self) -> bool:
        """Whether the stack takes columns as pixels or tokens, so that all are treated alike."""
        if not self.model:
            return False
        return isinstance(self.model[0], Reshape) or bool(self.model[0].index_limit())

    @model_validator(mode="after")
    def _validation_is_there(self) -> Self:
        training, validation = self.training, self.data.validation
        if training.folds > 1 and (isinstance(validation, Source) or not validation):
            message = "holds out rows of its own. Remove it, or remove data.validation."
            raise SettingError(message, ("training", "folds"))
        needs = {
            "patience": training.patience is not None,
            "monitor": training.monitor != "loss",
            "threshold": isinstance(training.threshold, str),
        }
        for name, needed in needs.items():
            if needed and not validation:
                message = "needs validation rows. Remove it, or give data.validation a share."
                raise SettingError(message, ("training", name))
        return self

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        unweighted = [index for index, own in enumerate(self.ensemble) if own.weight is None]
        if unweighted and len(unweighted) < len(self.ensemble):
            message = "has no weight, but others do. Give a weight to all, or to none."
            raise SettingError(message, ("ensemble", unweighted[0]))
        if unweighted and not self.data.validation:
            message = "needs validation rows to choose its weights. Give each variant a weight."
            raise SettingError(message, ("ensemble",))
        return self

    def changes_from(self, base: Config) -> dict[str, Any]:
        """The settings that turn `base` into this config, apart from its ensemble."""
        ours, theirs = (own.model_dump(mode="json") for own in (self, base))
        short, changes = self.model_dump(mode="json", exclude_defaults=True), {}
        if ours["model"] != theirs["model"]:
            changes["model"] = short["model"]
        for name in ("data", "loss", "optimizer", "schedule", "training"):
            section, other = getattr(self, name), getattr(base, name)
            if section == other:
                continue
            if type(section) is not type(other):
                changes[name] = section and section.spec(exclude_defaults=True)
                continue
            for key in type(section).model_fields:
                if (value := ours[name].get(key)) != theirs[name].get(key):
                    changes[f"{name}.{key}"] = value if key in ours[name] else getattr(section, key)
        return changes
