"""Training any of the networks: one loop, and a recipe for each."""

from pointnudge.training.entry import train
from pointnudge.training.loop import Epoch
from pointnudge.training.recipe import Recipe, recipes

__all__ = ["Epoch", "Recipe", "recipes", "train"]
