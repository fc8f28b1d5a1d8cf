"""Victims, budgets, goals, results and metrics, and what attacks and defences must provide."""

from pointnudge.core.budget import Budget
from pointnudge.core.clouds import Clouds
from pointnudge.core.defense import Defense
from pointnudge.core.goal import Goal
from pointnudge.core.problem import Attack, Problem
from pointnudge.core.result import Result
from pointnudge.core.victim import Victim

__all__ = ["Attack", "Budget", "Clouds", "Defense", "Goal", "Problem", "Result", "Victim"]
