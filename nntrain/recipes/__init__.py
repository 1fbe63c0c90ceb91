"""The stack and the settings for data that comes without a model. They make an ordinary config."""

from nntrain.recipes.base import Pilot, Pilots, Recipe
from nntrain.recipes.fine_tuning import pretrained_defaults

__all__ = ["Pilot", "Pilots", "Recipe", "pretrained_defaults"]
