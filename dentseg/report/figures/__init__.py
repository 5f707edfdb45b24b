"""Each function draws one figure."""
