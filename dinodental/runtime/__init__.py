"""From an image to a prediction, in NumPy alone: views, a backend, weighted fusion, and later stages."""
