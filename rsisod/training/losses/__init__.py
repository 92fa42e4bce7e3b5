"""The losses. Each takes logits, a target in 0..1 and a weight that is 0 where unknown."""
