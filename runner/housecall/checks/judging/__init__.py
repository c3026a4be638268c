"""What every check by a model judge shares: the fenced transcript, the asking, and the reading of verdicts."""
