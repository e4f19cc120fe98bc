"""All that training needs of its rows is sums over them, so they are handed out in blocks.

A block fits the processor's cache, and the blocks are shared among the cores. The same sums serve
rows that lie in files on other machines.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from math import ceil, isqrt

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Ints, Mask, Matrix
from logitlab.model.fast.split_matrix import GLANCE_ROWS, SplitMatrix, full_columns
from logitlab.model.fast.threads import CORES, Sums, sum_in_threads
from logitlab.model.losses import logits
from logitlab.model.strategies import LEFT_OUT, Binary, Strategy

BLOCK_CELLS = 400_000  # 3 MB, so that a block is still in the cache when the gradient reads it
CELLS_A_MODEL = 8  # the working arrays of each model's loss take about this many cells a row
CELLS_A_HESSIAN_ENTRY = 4  # a sparse block stores at least this many, so its sums are a small cost
# The split of a sparse block takes several times its memory. Large data makes it anew when needed.
MOST_CELLS_KEPT_SPLIT = 4_000_000
ROUND_ROWS = 256  # the kernels are quickest on a multiple of this
LOGITS_AT_ONCE = 50_000  # few enough to stay in the cache while they become probabilities


@dataclass(frozen=True)
class Block:
    """A block holds some rows with all that a kernel needs to know about them."""

    X: Matrix
    y: Ints
    weight: Floats | None  # None stands for ones
    rows: slice | Ints  # where these rows stand among all rows
    split: SplitMatrix | None = None  # of a sparse X; it lasts from pass to pass and fold to fold
    offset: Floats | None = None  # None stands for zeros

    def logits(self, beta: Floats) -> Floats:
        return logits(self.X, beta, self.offset)

    def weighted(self, values: Floats) -> Floats:
        """Multiply by the rows' weights. The last axis of `values` runs over the rows."""
        return values if self.weight is None else values * self.weight

    @property
    def weights(self) -> Floats | float:
        return 1.0 if self.weight is None else self.weight

    @cached_property
    def signs(self) -> Ints:
        """This is -1 for an event and +1 otherwise, as the quick kernel wants it."""
        return (1 - 2 * self.y).astype(np.int8)

    def row_numbers(self) -> Ints:
        if isinstance(self.rows, slice):
            return np.arange(self.rows.start, self.rows.stop)
        return self.rows


Kernel = Callable[[Iterable[Block]], Sums]


def in_pieces(blocks: Iterable[Block], cells_a_row: int) -> Iterator[Block]:
    """Cut blocks so that a dense array with this many cells for each row stays small."""
    most_rows = max(ROUND_ROWS, BLOCK_CELLS // cells_a_row)
    for block in blocks:
        if len(block.y) <= most_rows:
            yield block
            continue
        row_numbers = block.row_numbers()
        for start in range(0, len(block.y), most_rows):
            rows = slice(start, start + most_rows)
            weight, offset = part_of(block.weight, rows), part_of(block.offset, rows)
            yield Block(block.X[rows], block.y[rows], weight, row_numbers[rows], offset=offset)


def part_of(values: Floats | None, rows: slice | Ints | Mask) -> Floats | None:
    """Select some rows' weights or offsets, if there are any."""
    return None if values is None else values[rows]


class AnyRows(ABC):
    """This is all that training needs of its rows, wherever they are kept: sums over blocks."""

    strategy: Strategy
    count: int
    columns: int
    cells: int  # of a sparse matrix, those that it stores
    class_weights: Floats
    is_sparse: bool
    mean_offset = 0.0
    passes = 0

    @cached_property
    def is_full(self) -> Mask:
        """Mark the columns of a sparse X that a few rows show to be mostly filled."""
        return full_columns(self.sample(GLANCE_ROWS).X)

    @abstractmethod
    def total(self, kernel: Kernel) -> Sums:
        """Make one pass over the data, and add up the sums that `kernel` returns."""

    @abstractmethod
    def sample(self, count: int) -> "Rows":
        """Take about this many rows, spread over all of them."""

    def summed_log_loss(self, betas: Floats) -> Floats:
        """Sum the log-loss of the strategy's probabilities, for each of several fits.

        `betas` is (fits, logits, 1 + columns).
        """
        (losses,) = self.total(partial(_log_loss_sums, self.strategy, betas))
        return losses

    def relabelled(self, outcomes: Ints) -> "AnyRows":
        """Return the rows of a binary model, which gives each class one of these outcomes."""
        rows = _ChangedRows(self, partial(_relabelled, outcomes))
        rows.strategy = Binary(2)
        rows.class_weights = np.array([self.class_weights[outcomes == y].sum() for y in (0, 1)])
        return rows

    def centred(self, centre: Floats) -> "AnyRows":
        """Return these rows with a centre taken from each."""
        return _ChangedRows(self, partial(_centred, centre))

    def remembered(self, key: list[Floats], compute: Callable[[], Floats]) -> Floats:
        """Compute a Hessian, unless it was the last one that these rows were asked for."""
        return compute()


class _ChangedRows(AnyRows):
    """These are other rows, whose blocks are changed as they are read."""

    def __init__(self, rows: AnyRows, change: Callable[[Block], Block]) -> None:
        self.rows = rows
        self.change = change
        self.strategy, self.class_weights = rows.strategy, rows.class_weights
        self.count, self.columns, self.cells = rows.count, rows.columns, rows.cells
        self.is_sparse = rows.is_sparse

    def total(self, kernel: Kernel) -> Sums:
        return self.rows.total(partial(_on_changed_blocks, self.change, kernel))

    def sample(self, count: int) -> "Rows":
        return self.rows.sample(count).changed(self.change, self.strategy)


def _on_changed_blocks(
    change: Callable[[Block], Block], kernel: Kernel, blocks: Iterable[Block]
) -> Sums:
    return kernel(map(change, blocks))


def _relabelled(outcomes: Ints, block: Block) -> Block:
    y = outcomes[block.y]
    weight = block.weighted((y != LEFT_OUT) * 1.0) if LEFT_OUT in outcomes else block.weight
    return replace(block, y=y.clip(0), weight=weight)


def _centred(centre: Floats, block: Block) -> Block:
    """A sparse X stays sparse where the centre is zero."""
    if isinstance(block.X, np.ndarray):
        return replace(block, X=block.X - centre)
    ones = sparse.csr_array(np.ones((len(block.y), 1)))
    return replace(block, X=block.X - ones @ sparse.csr_array(centre[None]), split=None)


class Rows(AnyRows):
    """These are X, y, frequency weights and offsets, in memory. They must not be changed."""

    def __init__(
        self,
        X: Matrix,
        y: Ints,
        weight: Floats | None,
        strategy: Strategy,
        offset: Floats | None = None,
    ) -> None:
        self.X = X
        self.y = y
        self.weight = weight
        self.offset = offset
        if offset is not None and len(offset):
            self.mean_offset = float(offset.mean())
        self.strategy = strategy
        self.count, self.columns = X.shape
        self.cells = X.size
        self.is_sparse = sparse.issparse(X)
        self.class_weights = np.bincount(y, weight, strategy.classes).astype(float)
        self._latest_hessian: tuple[bytes, Floats] = b"", np.empty(0)

    def total(self, kernel: Kernel) -> Sums:
        self.passes += 1
        threads = min(CORES, len(self.blocks)) if self.cells > BLOCK_CELLS else 1
        return sum_in_threads(kernel, self.blocks, threads)

    def sample(self, count: int) -> "Rows":
        """Take every so many rows, without a copy. A prime stride misses no regular pattern."""
        stride = max(1, self.count // count)
        while _has_factors(stride):
            stride += 1
        return self.take(slice(stride // 2, None, stride))

    def changed(self, change: Callable[[Block], Block], strategy: Strategy) -> "Rows":
        """Make a change to all rows at once."""
        block = change(Block(self.X, self.y, self.weight, slice(0, self.count), offset=self.offset))
        return Rows(block.X, block.y, block.weight, strategy, block.offset)

    def relabelled(self, outcomes: Ints) -> "Rows":
        y = outcomes[self.y]
        rows = Rows(self.X, y.clip(0), self.weight, Binary(2), self.offset)
        return rows.take(np.flatnonzero(y != LEFT_OUT)) if LEFT_OUT in outcomes else rows

    def centred(self, centre: Floats) -> AnyRows:
        """Small or sparse data is centred once, and not at every pass."""
        if self.cells > BLOCK_CELLS and not self.is_sparse:
            return super().centred(centre)
        return self.changed(partial(_centred, centre), self.strategy)

    def remembered(self, key: list[Floats], compute: Callable[[], Floats]) -> Floats:
        if self.cells <= BLOCK_CELLS:
            return compute()
        wanted = np.concatenate(key).tobytes()
        known, H = self._latest_hessian
        if known != wanted:
            H = compute()
            self._latest_hessian = wanted, H
        return H.copy()

    def take(self, part: slice | Ints) -> "Rows":
        X = self.X[part]
        if not self.is_sparse and X.itemsize not in X.strides:
            X = X.copy()  # BLAS needs neighbouring cells in one direction
        weight, offset = part_of(self.weight, part), part_of(self.offset, part)
        return Rows(X, self.y[part], weight, self.strategy, offset)

    def reweighted(self, weight: Floats) -> "Rows":
        """Give the same X new weights, which makes a fold that costs no memory."""
        rows = Rows(self.X, self.y, weight, self.strategy, self.offset)
        rows.blocks = [replace(block, weight=weight[block.rows]) for block in self.blocks]
        return rows

    @cached_property
    def blocks(self) -> list[Block]:
        """Cut the rows into blocks of about equal size."""
        count = self.count
        pieces = self._block_count(self.cells + CELLS_A_MODEL * self.strategy.models * count)
        starts = {count * piece // pieces // ROUND_ROWS * ROUND_ROWS for piece in range(pieces)}
        keeps_split = self.is_sparse and self.cells <= MOST_CELLS_KEPT_SPLIT
        blocks = []
        for start, stop in pairwise(sorted({*starts, count})):
            rows = slice(start, stop)
            view = _view(self.X, rows)
            split = SplitMatrix(view) if keeps_split else None
            weight, offset = part_of(self.weight, rows), part_of(self.offset, rows)
            blocks.append(Block(view, self.y[rows], weight, rows, split, offset))
        return blocks

    def _block_count(self, cells: int) -> int:
        """Each core gets the same number of blocks."""
        if cells < 2 * BLOCK_CELLS:
            return 1
        cells_a_block = BLOCK_CELLS
        if self.is_sparse:
            # Each block has dense sums of its own, which must not outweigh its few stored cells.
            cells_a_block = max(BLOCK_CELLS, CELLS_A_HESSIAN_ENTRY * self.columns**2)
        full_blocks = max(1, cells // cells_a_block)
        return ceil(full_blocks / CORES) * CORES


def _log_loss_sums(strategy: Strategy, betas: Floats, blocks: Iterable[Block]) -> Sums:
    """One product with X serves several fits, whose rows are then scored as one long table."""
    _, logit_count, width = betas.shape
    losses = np.zeros(len(betas))
    for block in blocks:
        rows = np.arange(len(block.y))
        at_once = max(1, LOGITS_AT_ONCE // (len(rows) * logit_count))
        for start in range(0, len(betas), at_once):
            batch = slice(start, start + at_once)
            z = block.logits(betas[batch].swapaxes(0, 1).reshape(-1, width))
            log_p = strategy.log_probabilities(z.reshape(logit_count, -1))
            of_true_class = log_p.reshape(len(log_p), -1, len(rows))[block.y, :, rows].T
            losses[batch] -= block.weighted(of_true_class).sum(axis=1)
    return (losses,)


def _has_factors(number: int) -> bool:
    return any(number % factor == 0 for factor in range(2, isqrt(number) + 1))


def _view(X: Matrix, rows: slice) -> Matrix:
    """Select neighbouring rows without copying their cells."""
    if not sparse.issparse(X):
        return X[rows]
    cells = slice(X.indptr[rows.start], X.indptr[rows.stop])
    # SciPy copies a slice of a larger array, unless a memoryview hides where it came from.
    values = np.asarray(X.data[cells].data)
    columns = np.asarray(X.indices[cells].data)
    row_starts = X.indptr[rows.start : rows.stop + 1] - cells.start
    shape = (rows.stop - rows.start, X.shape[1])
    return sparse.csr_array((values, columns, row_starts), shape=shape)
