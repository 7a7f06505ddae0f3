"""The loop: which policies to ask the calculator for, and when to stop."""
