"""Training: from a config to a saved model. It emits events and never prints."""

from nntrain.training.experiment import Experiment
from nntrain.training.observers import Observer
from nntrain.training.preparation import prepare
from nntrain.training.session import Outcome
from nntrain.training.starting import resume_run, start_run

__all__ = ["Experiment", "Observer", "Outcome", "prepare", "resume_run", "start_run"]
