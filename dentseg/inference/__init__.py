"""A finished model at work: loading, predicting and exporting."""
