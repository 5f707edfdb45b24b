"""Each module turns a comparison into parts of the page."""
