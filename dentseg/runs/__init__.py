"""The record on disk: where it lies, how it is written, and how it is read back."""
