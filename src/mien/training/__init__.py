"""Scaling, batching, losses and the one training loop."""
