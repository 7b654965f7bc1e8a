"""Dtypes, specs, errors and codecs: what every other layer speaks."""
