"""Drafts a tariff file, from labelled rows or from a workbook that calculates."""
