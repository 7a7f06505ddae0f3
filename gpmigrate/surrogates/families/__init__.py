"""The kinds of formula among which `auto` chooses."""
