"""Bringing the description in a model file of an earlier format up to date."""

from typing import Any


def _from_format_1(description: dict[str, Any]) -> None:
    """Format 1 marked a regression by its lack of classes, knew only built-in links, and read
    fewer spellings.
    """
    target = description["data"]["target"]
    if target["classes"] is None:
        target = {"kind": "regression", "name": target["name"], "width": target["width"]}
    description["data"]["target"] = {"kind": "classification", **target}
    description["decision"]["smoothing"] = description["decision"].pop("doubt")
    if description["data"]["kind"] == "table":
        description["data"]["reading"]["legacy"] = True
    last = description["stack"][-1]["type"]
    is_link = last in ("softmax", "log_softmax", "sigmoid") and last not in description["plugins"]
    description["link"] = last if is_link else None


MIGRATIONS = {1: _from_format_1}
"""For each format, the change that turns its description into the next format's."""
