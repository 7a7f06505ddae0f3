"""Certificates: measured errors of a frozen model, and what they allow one to say."""
