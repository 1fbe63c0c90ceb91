"""Texts, tags and images as inputs: what is worked out once for each sample, for all members."""

from nntrain.features.features import Features
from nntrain.features.fitting import Extracted, extract

__all__ = ["Extracted", "Features", "extract"]
