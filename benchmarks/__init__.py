"""Speed and accuracy, measured beside the alternatives. `python -m benchmarks` runs them."""
