"""Tests a new calculator against the old one, with the model as a cheap stand-in for the old."""
