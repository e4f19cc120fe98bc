"""An interaction fits what the products of its columns would, in any units."""

import pytest
from support import coefficients, patients

BASE = patients(300).rename(columns={"ill": "y"})


def test_interaction_of_two_flags(case):
    case.fit("features.interactions=[male:third]")
    assert case.gives()


def test_interactions_fit_what_the_products_would(cli):
    cli.fit(BASE, "y", "features.interactions=[age:ward]", "penalty=none")
    ours = coefficients()
    centred = BASE.age - BASE.age.median()
    products = {level: centred * (BASE.ward == level) for level in ("north", "west")}
    cli.fit(BASE.assign(**products), "y", "penalty=none")
    assert list(ours.estimate) == pytest.approx(list(coefficients().estimate))
    assert ours.index[-1] == f"(age-{BASE.age.median():g}):ward=west"


def test_units_offsets_and_column_order_change_no_prediction(cli):
    settings = ["penalty=ridge", "features.splines=[age]", "features.interactions=[dose:ward]"]
    frame = BASE.assign(twice=BASE.dose * 2 + BASE.age)
    other = frame.assign(age=frame.age * 1e-3 + 1e4, dose=frame.dose * -50 + 9).iloc[:, ::-1]
    risks = []
    for rows in (frame, other):
        cli.fit(rows, "y", *settings)
        risks.append(list(cli.predict(rows).probability_yes))
    assert risks[0] == pytest.approx(risks[1], abs=1e-6)
