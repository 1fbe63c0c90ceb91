"""Refusing an experiment that cannot train, or that would train wrongly."""

from nntrain.core.errors import SettingError
from nntrain.core.wording import spell_shape
from nntrain.network import planning
from nntrain.network.causality import require_causal
from nntrain.tasks import Language
from nntrain.training.experiment import Experiment


def check_experiment(experiment: Experiment) -> None:
    config, task, train = experiment.config, experiment.task, experiment.data.train
    if not experiment.plan.learns():
        fix = 'Add "dense", or unfreeze a layer.'
        if experiment.data.first is not None and isinstance(task, Language):
            fix = "Set frozen: false or, to use it as it is, run: nntrain generate NAME"
        raise SettingError(f"has nothing to train. {fix}", ("model",))
    planning.require_memory(experiment.memory(), experiment.root, experiment.batch_rows)
    task.check_settings(config.training.monitor, config.training.threshold, config.data.positive)
    task.check_targets(experiment.head, train.y)
    if isinstance(task, Language):
        require_causal(experiment.head.stack, task.answers, task.width, experiment.engine)
    if task.follows_layout and (config.training.augment.flip or config.training.augment.shift):
        message = "would move the input, but not its target. Use cutout alone."
        raise SettingError(message, ("training", "augment"))
    if config.training.augment.is_active() and len(experiment.image_shape) not in (2, 3):
        message = f"needs images, but samples are {spell_shape(experiment.image_shape)}. Remove it."
        raise SettingError(message, ("training", "augment"))
    if train.weights is not None:
        parts = [fold.train for fold in experiment.folds]
        if experiment.data.validation is train:
            parts += [fold.validation for fold in experiment.folds]
        if not all(train.weights[rows].any() for rows in parts if len(rows)):
            message = "is 0 for all the training or validation rows. Delete the rows of weight 0."
            raise SettingError(message, ("data", "weight"))


def check_plugins(experiment: Experiment) -> None:
    """Stop before training if a user's layer or loss has a wrong gradient."""
    for variant in experiment.variants:
        head, shape = variant.head, variant.plan.input_shape
        if head.plugin_names(shape):
            # Few runs need it, so it is imported late.
            from nntrain.gradcheck.before_training import require_right_gradients

            require_right_gradients(head, shape)
