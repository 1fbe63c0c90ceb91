"""A trained model: preprocessing, one or more networks, and how their scores become answers."""

from nntrain.model.member import Member
from nntrain.model.model import Model
from nntrain.model.storage import load, save

__all__ = ["Member", "Model", "load", "save"]
