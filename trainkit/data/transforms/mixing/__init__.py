"""`MixUp` and `CutMix`, which blend each sample of a batch with another, and how a training step applies them."""
