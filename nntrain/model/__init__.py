"""A trained model: preprocessing, one or more networks, and how their scores become answers."""

from nntrain.model.model import Member, Model
from nntrain.model.storage import load, save

__all__ = ["Member", "Model", "load", "save"]
