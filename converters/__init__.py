"""From PyTorch checkpoints to a quantised, checked bundle."""
