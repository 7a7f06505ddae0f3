"""The shell round a rate: amounts, fees, modal factors, bands, caps, riders and rounding. See docs/rate-books.md."""
