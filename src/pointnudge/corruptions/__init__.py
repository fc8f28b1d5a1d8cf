"""Natural corruptions: changes that a sensor or the weather makes, without looking at the model."""

from pointnudge.corruptions.base import SEVERITIES, Corruption, families, family
from pointnudge.corruptions.cloud import Cloud
from pointnudge.corruptions.entry import corrupt

__all__ = ["SEVERITIES", "Cloud", "Corruption", "corrupt", "families", "family"]
