"""When not to trust a prediction: what is measured, and the limits that a model stores."""
