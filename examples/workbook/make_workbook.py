"""Writes Rechner.xlsx, which stands in for an old tariff workbook: an endowment on commutation columns.

Excel saves each formula's result with the file. Here `by_summation` works out the two that matter.
"""

import sys
from pathlib import Path

import xlsxwriter

INTEREST, ACQUISITION, COLLECTION, ADMINISTRATION, FEE = 0.0175, 0.025, 0.03, 0.001, 18
LOADINGS = {1: 0.0, 2: 0.02, 4: 0.03, 12: 0.05}
AGES = range(101)
SAVED = {"sex": "male", "age": 40, "term": 20, "frequency": 12, "sum_insured": 100_000.0}


def death_rate(sex, age):
    return round(0.0005 + 0.00004 * 1.095 ** (age - (5 if sex == "female" else 0)), 6)


def by_summation(sex, age, term, frequency, sum_insured):
    """The annual premium and the instalment, without commutation numbers."""
    worth, annuity, claims = 1.0, 0.0, 0.0
    for year in range(term):
        annuity += worth
        claims += worth * death_rate(sex, age + year) / (1 + INTEREST)
        worth *= (1 - death_rate(sex, age + year)) / (1 + INTEREST)
    rate = (claims + worth + ACQUISITION + ADMINISTRATION * annuity) / ((1 - COLLECTION) * annuity)
    annual = sum_insured * rate + FEE
    return round(annual, 2), round(annual * (1 + LOADINGS[frequency]) / frequency, 2)


def write_table(book):
    sheet = book.add_worksheet("Table")
    sheet.write_row(0, 0, ["x", "q male", "q female", "q", "l", "D", "C", "N", "M"])
    for age in AGES:
        row, last = age + 2, len(AGES) + 1
        formulas = [
            f'=IF(sex="male",B{row},C{row})',
            f"=E{row - 1}*(1-D{row - 1})" if age else 1_000_000,
            f"=E{row}/(1+interest)^A{row}",
            f"=F{row}*D{row}/(1+interest)",
            f"=SUM(F{row}:F${last})",
            f"=SUM(G{row}:G${last})",
        ]
        sheet.write_row(row - 1, 0, [age, death_rate("male", age), death_rate("female", age), *formulas])
    book.define_name("commutation", f"=Table!$A$2:$I${last}")


def write_basis(book):
    sheet = book.add_worksheet("Basis")
    sheet.set_column(0, 0, 16)
    rates = {"interest": INTEREST, "alpha": ACQUISITION, "beta": COLLECTION, "gamma": ADMINISTRATION, "fee": FEE}
    for row, (name, value) in enumerate(rates.items()):
        sheet.write_row(row, 0, [name, value])
        book.define_name(name, f"=Basis!$B${row + 1}")
    for row, loading in enumerate([("frequency", "loading"), *LOADINGS.items()], 6):
        sheet.write_row(row, 0, loading)
    book.define_name("loadings", "=Basis!$A$8:$B$11")


def write_calculator(book):
    sheet = book.add_worksheet("Calculator")
    sheet.set_column(0, 1, 16)
    entered, money = book.add_format({"bg_color": "#FFF2CC"}), book.add_format({"num_format": "#,##0.00"})
    allowed = {
        "sex": {"validate": "list", "source": ["male", "female"]},
        "age": {"validate": "integer", "criteria": "between", "minimum": 18, "maximum": 55},
        "term": {"validate": "integer", "criteria": "between", "minimum": 10, "maximum": 35},
        "frequency": {"validate": "list", "source": "=Basis!$A$8:$A$11"},
        "sum_insured": {"validate": "decimal", "criteria": "between", "minimum": 10_000, "maximum": 500_000},
    }
    for row, (name, value) in enumerate(SAVED.items()):
        sheet.write(row, 0, name)
        sheet.write(row, 1, value, entered)
        sheet.data_validation(row, 1, row, 1, allowed[name])
        book.define_name(name, f"=Calculator!$B${row + 1}")

    def at(age, column):
        return f"VLOOKUP({age},commutation,{column},FALSE)"

    steps = {
        "annuity": f"=({at('age', 8)}-{at('age+term', 8)})/{at('age', 6)}",
        "benefits": f"=({at('age', 9)}-{at('age+term', 9)}+{at('age+term', 6)})/{at('age', 6)}",
        "unrounded": "=sum_insured*(B8+alpha+gamma*B7)/((1-beta)*B7)+fee",
    }
    for row, step in enumerate(steps.items(), 6):
        sheet.write_row(row, 0, step)
    results = {
        "premium": "=ROUND(B9,2)",
        "instalment": "=ROUND(B9*(1+VLOOKUP(frequency,loadings,2,FALSE))/frequency,2)",
    }
    for row, ((name, formula), value) in enumerate(zip(results.items(), by_summation(**SAVED), strict=True), 10):
        sheet.write(row, 0, name)
        sheet.write_formula(row, 1, formula, money, value)
        book.define_name(name, f"=Calculator!$B${row + 1}")


def write(path):
    with xlsxwriter.Workbook(path) as book:
        write_calculator(book)
        write_basis(book)
        write_table(book)


if __name__ == "__main__":
    write(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("Rechner.xlsx"))
