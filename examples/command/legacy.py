"""Stands in for an old program: policies as CSV on stdin, and their monthly premiums on stdout."""

import csv
import sys


def monthly_premium(sex, age, term, sum_insured, interest):
    alive, premiums, claims = 1.0, 0.0, 0.0
    for year in range(term):
        death = 0.0005 + 0.00004 * 1.095 ** (age + year - (5 if sex == "female" else 0))
        premiums += alive / (1 + interest) ** year
        claims += alive * death / (1 + interest) ** (year + 1)
        alive *= 1 - death
    return sum_insured * claims / (0.9 * 12 * premiums) + 1.5


if __name__ == "__main__":
    print("premium")
    for row in csv.DictReader(sys.stdin):
        policy = row["sex"], int(row["age"]), int(row["term"]), float(row["sum_insured"])
        print(f"{monthly_premium(*policy, interest=float(sys.argv[1])):.2f}")
