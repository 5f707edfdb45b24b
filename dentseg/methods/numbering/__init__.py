"""Tooth numbering without PyTorch: from a network's maps to numbered teeth, and the baselines."""
