"""Classifiers on hand-made features."""
