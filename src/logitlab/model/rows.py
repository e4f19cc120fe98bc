"""Training rows are cut into blocks that fit the processor's cache, and summed on all cores."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from math import ceil, isqrt

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Ints, Mask, Matrix
from logitlab.model.blocks import Block, Kernel, Sums
from logitlab.model.products import logits
from logitlab.model.split_matrix import GLANCE_ROWS, SplitMatrix, full_columns
from logitlab.model.strategies import Share, Strategy
from logitlab.model.threads import CORES, sum_in_threads

BLOCK_CELLS = 400_000  # 3 MB, so that a block is still in the cache when the gradient reads it
CELLS_A_TARGET = 8  # the loss's working arrays take about this many cells for each target
CELLS_A_HESSIAN_ENTRY = 4  # a sparse block stores at least this many, so its sums are a small cost
# The split of a sparse block takes several times its memory. Large data makes it anew when needed.
MOST_CELLS_KEPT_SPLIT = 4_000_000
ROUND_ROWS = 256  # the kernels are quickest on a multiple of this
LOGITS_AT_ONCE = 50_000  # few enough to stay in the cache while they become probabilities


class AnyRows(ABC):
    """This is all that training needs of its rows, wherever they are kept: sums over blocks."""

    strategy: Strategy
    count: int
    columns: int
    cells: int  # of a sparse matrix, those that it stores
    class_weights: Floats
    is_sparse: bool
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

    @abstractmethod
    def summed_log_loss(self, betas: Floats) -> Floats:
        """Sum the log-loss of the strategy's probabilities, for each of several models.

        `betas` is (models, logits, 1 + columns).
        """


class Rows(AnyRows):
    """These are X, y and frequency weights, in memory. They must not be changed."""

    def __init__(self, X: Matrix, y: Ints, weight: Floats | None, strategy: Strategy) -> None:
        self.X = X
        self.y = y
        self.weight = weight
        self.strategy = strategy
        self.count, self.columns = X.shape
        self.cells = X.size
        self.is_sparse = sparse.issparse(X)
        self.class_weights = np.bincount(y, weight, strategy.classes).astype(float)
        self.latest_hessian: dict[bytes, Floats] = {}  # by its parameters; an objective keeps it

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

    def summed_log_loss(self, betas: Floats) -> Floats:
        (losses,) = self.total(partial(self._log_loss_sums, betas))
        return losses

    def _log_loss_sums(self, betas: Floats, blocks: Iterable[Block]) -> Sums:
        losses = np.zeros(len(betas))
        for block in blocks:
            at_once = max(1, LOGITS_AT_ONCE // (block.X.shape[0] * betas.shape[1]))
            for start in range(0, len(betas), at_once):
                batch = slice(start, start + at_once)
                losses[batch] -= self._log_likelihoods(betas[batch], block)
        return (losses,)

    def _log_likelihoods(self, betas: Floats, block: Block) -> Floats:
        """One product with X serves all models. Their rows are then scored as one long table."""
        models, logit_count, width = betas.shape
        y = self.y[block.rows]
        stacked_betas = betas.swapaxes(0, 1).reshape(-1, width)
        z = logits(block.X, stacked_betas).reshape(logit_count, -1)
        log_p = self.strategy.log_probabilities(z).reshape(-1, models, len(y))
        of_true_class = log_p[y, :, np.arange(len(y))].T  # (models, rows)
        return block.weighted(of_true_class).sum(axis=1)

    def take(self, part: slice | Ints) -> "Rows":
        X = self.X[part]
        if not self.is_sparse and X.itemsize not in X.strides:
            X = X.copy()  # BLAS needs neighbouring cells in one direction
        return Rows(X, self.y[part], self._weight_of(part), self.strategy)

    def reweighted(self, weight: Floats) -> "Rows":
        """Give the same X new weights, which makes a fold that costs no memory."""
        rows = Rows(self.X, self.y, weight, self.strategy)
        rows.blocks = [replace(block, weight=weight[block.rows]) for block in self.blocks]
        return rows

    @cached_property
    def blocks(self) -> list[Block]:
        return [block for share in self.strategy.shares(self.y) for block in self._cut(share)]

    def _cut(self, share: Share) -> Iterator[Block]:
        """Cut the rows of one share into blocks of about equal size."""
        X = self.X if isinstance(share.rows, slice) else self.X[share.rows]
        count = X.shape[0]
        pieces = self._block_count(X.size + CELLS_A_TARGET * share.target.size)
        starts = [count * piece // pieces // ROUND_ROWS * ROUND_ROWS for piece in range(pieces)]
        for start, stop in pairwise([*starts, count]):
            if stop == start:
                continue
            part = slice(start, stop)
            rows = part if isinstance(share.rows, slice) else share.rows[part]
            target = share.target[:, part]
            view = _view(X, part)
            keeps_split = self.is_sparse and self.cells <= MOST_CELLS_KEPT_SPLIT
            split = SplitMatrix(view) if keeps_split else None
            yield Block(view, target, self._weight_of(rows), share.models, rows, split)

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

    def _weight_of(self, rows: slice | Ints) -> Floats | None:
        return None if self.weight is None else self.weight[rows]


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
