"""From a checkpoint on the Hugging Face hub, or in a folder, to nntrain's own layers."""

from nntrain.pretrained.building import Blueprint
from nntrain.pretrained.hub import UnreachableError

__all__ = ["Blueprint", "UnreachableError"]
