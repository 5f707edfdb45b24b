"""Segmenters that cluster the pixels of one image at a time."""
