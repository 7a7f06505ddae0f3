"""A file of contracts: their numbers, their tariffs, their control totals and exceptions, and their reconciliation."""
