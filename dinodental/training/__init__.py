"""From data and options to a run."""
