"""Turning more time into a better model: `train --minutes`, and `tune` with Optuna."""
