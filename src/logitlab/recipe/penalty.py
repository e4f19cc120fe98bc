"""From the penalty that was asked for to the one that is used."""

from logitlab.config import Settings
from logitlab.data.schema import Record
from logitlab.data.table import Table
from logitlab.model.penalties import Penalty


class Choice(Record):
    name: str
    strength: float
    reason: str

    @property
    def penalty(self) -> Penalty:
        return Penalty(self.name, self.strength)


def choose_penalty(table: Table, settings: Settings) -> Choice:
    if settings.penalty.name == "none":
        return Choice(name="none", strength=0, reason="as set")
    if settings.penalty.strength is not None:
        return Choice(name="ridge", strength=settings.penalty.strength, reason="as set")
    return Choice(name="ridge", strength=1 / table.weight.sum(), reason="one over the rows")
