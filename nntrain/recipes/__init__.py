"""The stack and the settings for data that comes without a model. They make an ordinary config."""

from nntrain.recipes.base import Recipe
from nntrain.recipes.choosing import choose_recipe

__all__ = ["Recipe", "choose_recipe"]
