"""A cell may be personal, so an error that quotes one has a second wording for what is stored."""

from logitlab.errors import UserError


class CellError(UserError):
    """The message quotes cells, and only the terminal may show it."""

    def __init__(self, message: str, without_cells: str) -> None:
        super().__init__(message, without_cells)  # Pickle rebuilds an error from these.
        self.message = message
        self.without_cells = without_cells

    def __str__(self) -> str:
        return self.message


def cell_error(place: str, message: str) -> CellError:
    """Make the error for cells that cannot be read. `place` names their column or their row."""
    return CellError(message, f"{place} cannot be read. Only the terminal quotes the cells.")
