"""A column of 0s and 1s enters a product as it is."""


def test_interaction_of_two_flags(case):
    case.fit("features.interactions=[male:third]")
    assert case.gives()
