"""Each step of a recipe adds its part to the logits of a query, and its flags to the row."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial, singledispatchmethod

import numpy as np

from logitlab.arrays import Floats, Ints
from logitlab.data.schema import Column, Schema
from logitlab.errors import UserError, quoted
from logitlab.features.flags import BLANK, IMPUTED, NO_OFFSET, OUT_OF_RANGE, TrainingRange
from logitlab.features.regression import Regression
from logitlab.features.step import Step
from logitlab.features.steps.category import Category
from logitlab.features.steps.effect import Axis, Effect, LevelAxis, NumberAxis
from logitlab.features.steps.imputation import Imputation
from logitlab.features.steps.interaction import Factor, Interaction
from logitlab.features.steps.missing_indicator import MissingIndicator
from logitlab.features.steps.number import Number
from logitlab.features.steps.pixels import NAME_IN_FLAGS, Pixels
from logitlab.features.steps.special_codes import SpecialCodes
from logitlab.features.steps.spline import Spline, spline_terms
from logitlab.scoring.model import Model
from logitlab.scoring.sql.categories import CodedCategory
from logitlab.scoring.sql.dates import read_date
from logitlab.scoring.sql.effects import Place, effect_at, place_of_level, place_of_number
from logitlab.scoring.sql.formula import Formula, any_of, case, coalesce, total
from logitlab.scoring.sql.numbers import Doubts, read_number
from logitlab.scoring.sql.query import Query, flag

# This sums a step's terms, each times its coefficient.
Sum = Callable[[Floats], Formula]
# A column must lie well within the sizes to which `numbers.py` keeps its values.
SMALLEST_SCALE = 1e-40
LARGEST_SCALE = 1e80


class Steps:
    """This reads the model's columns, and then follows its recipe."""

    def __init__(self, query: Query, model: Model) -> None:
        self.query = query
        self.model = model
        self.cell_flags: list[Formula] = []
        self.step_flags: list[Formula] = []
        self.lacks_offset: Formula | None = None
        self._numbers: dict[str, Formula] = {}  # NULL in a gap
        self._filled: dict[str, Formula] = {}
        self._categories: dict[str, CodedCategory] = {}
        self._main_effects: dict[str, Sum] = {}
        self._places: dict[str, Place] = {}  # by axis, since pairs may share one
        self._step_sums: list[tuple[Sum, slice]] = []  # each with its place in `all_terms`
        self._step_of_term: list[int] = []

    def logits(self) -> list[Formula]:
        """Return the model's logits, and collect the flags on the way."""
        stored = np.array(self.model.coefficients)
        sums = self._sums(stored[:, 0].tolist(), stored[:, 1:])
        return [self.query.let("logit", of_logit.cast("DOUBLE")) for of_logit in sums]

    def score(self, points: Ints) -> Formula:
        """Return a scorecard's sum of whole points instead, and collect the flags on the way."""
        (score,) = self._sums([0], points[None])
        return self.query.let("score", score.cast("BIGINT"))

    def _sums(self, intercepts: list[float], of_kept_terms: np.ndarray) -> list[Formula]:
        self._read_columns()
        recipe = self.model.recipe
        coefficients = recipe.with_dropped(of_kept_terms).astype(of_kept_terms.dtype)
        start = 0
        for step in recipe.steps:
            stop = start + len(step.terms)
            self._step_of_term += [len(self._step_sums)] * (stop - start)
            self._step_sums.append((self._effect(step), slice(start, stop)))
            start = stop
        return [self.weighted(*of_logit) for of_logit in zip(intercepts, coefficients, strict=True)]

    def weighted(self, constant: float, weights: np.ndarray) -> Formula:
        """Add `all_terms`, times their weights, to a constant. `logits` or `score` comes first."""
        used = sorted({self._step_of_term[term] for term in np.flatnonzero(weights)})
        sums = [self._step_sums[step] for step in used]
        return total([constant, *(of(weights[terms]) for of, terms in sums)])

    def _read_columns(self) -> None:
        steps = self.model.recipe.steps
        category_steps = {step.column: step for step in steps if isinstance(step, Category)}
        doubts = Doubts(self.query, self.model)
        for column in _as_read(self.model.data):
            if column.name in category_steps:
                category = CodedCategory(self.query, column, category_steps[column.name])
                self._categories[column.name] = category
                self.cell_flags.append(category.cells.flag)
            else:
                read = read_date if column.kind == "date" else partial(read_number, doubts=doubts)
                self._numbers[column.name], cell_flag = read(self.query, column)
                self.cell_flags.append(cell_flag)

    @singledispatchmethod
    def _effect(self, step: Step) -> Sum:
        raise UserError(
            f'SQL cannot express the step "{step.kind}" of column {quoted(step.column_names)}. '
            "Train without it, or score with `logitlab predict`."
        )

    @_effect.register
    def _imputation(self, step: Imputation) -> Sum:
        value = self._numbers[step.column]
        offset = self.model.data.offset
        if offset and offset.name == step.column:
            self.lacks_offset = value.is_null()
            self.step_flags.append(flag(value.is_null(), NO_OFFSET, step.column))
        else:
            self.step_flags.append(flag(value.is_null(), IMPUTED, step.column))
        if step.regression:
            (estimate,) = self._estimates(step.regression)
            self._filled[step.column] = self.query.let("filled", coalesce(value, estimate))
        else:
            self._filled[step.column] = coalesce(value, step.fill)
        return _linear([])

    @_effect.register
    def _number(self, step: Number) -> Sum:
        self._flag_far_values(step.range, step.column, [step.column], step.special)
        if step.special:
            stand_in = self._numbers[step.column].is_in(step.special), step.stand_in
            self._filled[step.column] = case(stand_in, otherwise=self._filled[step.column])
        return _linear([self._filled[step.column]])

    @_effect.register
    def _spline(self, step: Spline) -> Sum:
        terms = spline_terms(self.query.let("filled", self._filled[step.column]), step.knots)
        return _linear([self.query.let("spline", term) for term in terms])

    @_effect.register
    def _missing_indicator(self, step: MissingIndicator) -> Sum:
        return _linear([case((self._numbers[step.column].is_null(), 1.0), otherwise=0.0)])

    @_effect.register
    def _special_codes(self, step: SpecialCodes) -> Sum:
        value = self._numbers[step.column]
        return _linear([case((value.equals(code), 1.0), otherwise=0.0) for code in step.codes])

    @_effect.register
    def _pixels(self, step: Pixels) -> Sum:
        values = [self._numbers[name] for name in step.columns]
        has_gap = any_of([value.is_null() for value in values])
        self.step_flags.append(flag(has_gap, IMPUTED, NAME_IN_FLAGS))
        self._flag_far_values(step.range, NAME_IN_FLAGS, step.columns)
        return _linear([coalesce(*pair) for pair in zip(values, step.fills, strict=True)])

    @_effect.register
    def _category(self, step: Category) -> Sum:
        category = self._categories[step.column]
        self.step_flags += category.flags()
        estimates = self._estimates(step.regression) if step.regression else []
        chances = [self.query.let("chance", case((category.is_gap, value))) for value in estimates]
        self._main_effects[step.column] = lambda weights: category.weighted(weights, chances)
        return self._main_effects[step.column]

    @_effect.register
    def _interaction(self, step: Interaction) -> Sum:
        """Multiply each term of the narrower factor by a weighted sum of the other's terms."""
        shape = len(step.first.terms), len(step.second.terms)
        is_first_narrower = shape[0] <= shape[1]
        factors = [self._factor(step.first), self._factor(step.second)]
        narrow, wide = factors if is_first_narrower else reversed(factors)
        narrow_terms = [narrow(one_term) for one_term in np.eye(min(shape))]

        def effect(coefficients: Floats) -> Formula:
            table = coefficients.reshape(shape)
            rows = zip(narrow_terms, table if is_first_narrower else table.T, strict=True)
            return total([term * wide(weights) for term, weights in rows if weights.any()])

        return effect

    @_effect.register
    def _curve_or_bins(self, step: Effect) -> Sum:
        axis, *others = step.axes
        if isinstance(axis, NumberAxis) and not others:
            is_gap = self._numbers[axis.column].is_null()
            self.step_flags.append(flag(is_gap, BLANK, axis.column))
            self._flag_far_values(axis.range, axis.column, [axis.column], axis.special)
        places = [self._place(axis) for axis in step.axes]
        return lambda coefficients: effect_at(self.query, places, coefficients)

    def _place(self, axis: Axis) -> Place:
        key = axis.model_dump_json()
        if key not in self._places:
            if isinstance(axis, LevelAxis):
                self._places[key] = place_of_level(self.query, axis, self._categories[axis.column])
            else:
                self._places[key] = place_of_number(self.query, axis, self._numbers[axis.column])
        return self._places[key]

    def _factor(self, factor: Factor) -> Sum:
        if factor.column in self._main_effects:
            return self._main_effects[factor.column]
        return _linear([self._filled[factor.column] - factor.centre])

    def _estimates(self, regression: Regression) -> list[Formula]:
        """Return a formula for each output. The levels of one category share one lookup."""
        centred_numbers = []
        slopes = []
        by_example: dict[str, Floats | float] = defaultdict(float)
        for regressor in regression.regressors:
            name = regressor.column
            if regressor.level is None:
                amount = self._amount(name, regressor.special)
                centred_numbers.append(coalesce(amount - regressor.centre, 0.0))
                slopes.append(regressor.slopes)
            else:
                values = regressor.values(self._categories[name].examples, slice(None))
                by_example[name] += np.outer(regressor.slopes, values)
        estimates = []
        for output, intercept in enumerate(regression.intercepts):
            of_numbers = _linear(centred_numbers)(np.array([row[output] for row in slopes]))
            of_levels = [
                self._categories[name].look_up(np.asarray(table)[output])
                for name, table in by_example.items()
            ]
            estimate = total([intercept, of_numbers, *of_levels]).cast("DOUBLE")
            estimates.append(estimate.clip(regression.range.low, regression.range.high))
        return estimates

    def _flag_far_values(
        self,
        limits: TrainingRange,
        name: str,
        columns: Sequence[str],
        special: Sequence[float] = (),
    ) -> None:
        """A filled gap is always within the range, so the values are taken before the filling."""
        scale = max(abs(limits.low), abs(limits.high))
        if scale != 0 and not SMALLEST_SCALE <= scale <= LARGEST_SCALE:
            raise UserError(
                f'Column "{name}" has values near {scale:.0e}, with which SQL cannot compute '
                "safely. Give it another unit, and train again."
            )
        is_far = [
            ~self._amount(column, special).is_between(*limits.tolerated) for column in columns
        ]
        self.step_flags.append(flag(any_of(is_far), OUT_OF_RANGE, name))

    def _amount(self, column: str, special: Sequence[float]) -> Formula:
        """Return a column's number, which is NULL in a gap and in place of a special code."""
        value = self._numbers[column]
        return case((~value.is_in(special), value)) if special else value


def _linear(terms: Sequence[Formula]) -> Sum:
    def effect(coefficients: Floats) -> Formula:
        pairs = zip(terms, coefficients.tolist(), strict=True)
        return total([term * coefficient for term, coefficient in pairs if coefficient != 0])

    return effect


def _as_read(schema: Schema) -> list[Column]:
    """Return the predictors, each with all the codes that mean missing in it.

    A derived column has only its own codes, and its function may have given true and false.
    """
    derived = schema.derived.names if schema.derived else []
    columns = []
    for column in schema.columns:
        if column.name in derived:
            columns.append(column.model_copy(update={"is_flag": True}))
        else:
            missing = [*schema.missing, *column.missing]
            columns.append(column.model_copy(update={"missing": missing}))
    return columns
