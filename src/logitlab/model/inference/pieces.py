"""A sparse block may hold any number of rows, so dense work on it is done piece by piece."""

from collections.abc import Iterable, Iterator

from logitlab.model.blocks import Block
from logitlab.model.rows import BLOCK_CELLS

FEWEST_ROWS = 256  # products of fewer rows are slow


def in_pieces(blocks: Iterable[Block], cells_a_row: int) -> Iterator[Block]:
    """Cut blocks so that a dense array with this many cells for each row stays small."""
    most_rows = max(FEWEST_ROWS, BLOCK_CELLS // cells_a_row)
    for block in blocks:
        count = block.X.shape[0]
        if count <= most_rows:
            yield block
            continue
        row_numbers = block.row_numbers()
        for start in range(0, count, most_rows):
            rows = slice(start, start + most_rows)
            weight = None if block.weight is None else block.weight[rows]
            target = block.target[:, rows]
            yield Block(block.X[rows], target, weight, block.models, row_numbers[rows])
