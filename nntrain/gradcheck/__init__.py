"""Proving backward against forward, by finite differences in float64."""

from nntrain.gradcheck.checks import check_everything, check_layer, check_loss, check_stack
from nntrain.gradcheck.verdicts import Check

__all__ = ["Check", "check_everything", "check_layer", "check_loss", "check_stack"]
