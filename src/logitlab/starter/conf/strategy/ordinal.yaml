# Proportional odds, for classes that are numbers or are listed in data.order.
name: ordinal
