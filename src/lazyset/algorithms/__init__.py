"""Algorithms over arrays, which know nothing of plans: MinHash and random draws."""
