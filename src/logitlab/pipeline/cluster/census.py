"""The census is what the survey of a folder learnt about reading all its rows again."""

from pathlib import Path
from typing import Self

from logitlab.config import DataSettings
from logitlab.data.schema import Record
from logitlab.files import read_json, write_json


class Census(Record):
    data: DataSettings  # with the columns spelt as in the files
    offsets: list[int]  # the number of rows before each file
    equal_rows_are_copies: bool  # rather than alike by chance
    mean_weight: float  # of the sample, by which every file divides its sampling weights
    fraction: float = 1.0  # the sample's share of all observations

    def save(self, folder: Path) -> None:
        write_json(folder / "census.json", self.model_dump())

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**read_json(folder / "census.json"))
