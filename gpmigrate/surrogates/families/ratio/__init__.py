"""The ratio of sums of tables. `system.py` has its equation, and `family.py` its search."""
