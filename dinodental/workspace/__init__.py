"""The folder in which ``serve`` keeps images, with the model's proposals and people's corrections."""
