"""Compares the models: by nested resampling, and inside the loop."""
