"""Analyses of answers and scores: calibration, dimensionality, linking and norming."""
