"""The first calls, and what answers show before any model is fitted: idle inputs, jumps, generations and rounding."""
