"""The training loop, and how each model is fitted with it."""
