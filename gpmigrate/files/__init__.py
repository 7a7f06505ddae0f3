"""Reading and writing tables of policies."""
