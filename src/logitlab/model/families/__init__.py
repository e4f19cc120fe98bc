"""A family is a kind of likelihood. Each is one file, which fills in the methods of `Family`."""

from logitlab.model.families.base import Family
from logitlab.model.families.binomial import Binomial
from logitlab.model.families.multinomial import Multinomial

__all__ = ["Binomial", "Family", "Multinomial"]
