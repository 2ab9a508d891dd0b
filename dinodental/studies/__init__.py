"""What evaluate, compare, agreement and audit do: they open their sources, score them, and report."""
