"""The networks and probabilistic models: tensors in and out, no files, no printing."""
