"""Using a trained model: scoring it, ranking its columns, and writing its predictions."""

from nntrain.evaluation.evaluation import Evaluation
from nntrain.evaluation.scoring import evaluate

__all__ = ["Evaluation", "evaluate"]
