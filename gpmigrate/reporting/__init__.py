"""The report for auditors."""
