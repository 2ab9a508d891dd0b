"""Running a model on one image, with the result in the original's pixels."""
