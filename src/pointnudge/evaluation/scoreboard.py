"""A table of finished figures, such as a leaderboard, for the report to show as it is."""

from typing import Literal, NotRequired, TypedDict


class Score(TypedDict):
    """One figure. A stored rate is one too."""

    value: float | None
    low: NotRequired[float]  # the ends of its 95% interval
    high: NotRequired[float]
    paper: NotRequired[float]  # the published figure, in the same unit as `value`
    remark: NotRequired[str]  # a word or two, such as "not trusted"; such a figure is never marked as the best


class ScoreColumn(TypedDict):
    heading: str
    percent: bool  # whether its values are shares of 1, to show as percentages
    better: NotRequired[Literal["high", "low"]]


class ScoreRow(TypedDict):
    names: list[str]  # one for each of the board's `keys`
    scores: list[Score | None]  # one for each of its `columns`


class Scoreboard(TypedDict):
    caption: str
    note: str  # the measure and the sample, in sentences
    keys: list[str]  # the headings of the columns that name a row
    columns: list[ScoreColumn]
    rows: list[ScoreRow]
