"""A shell in the tariff's own words."""

from collections.abc import Iterator
from itertools import product

from gpmigrate.surrogates.shell import constants as c
from gpmigrate.surrogates.shell.form import Role, Shell, Term
from gpmigrate.surrogates.shell.keys import Key
from gpmigrate.surrogates.wording import listed
from gpmigrate.tariff import Domain


def _figure(number: float) -> str:
    return f"{number:,.8g}"


def _values(domain: Domain, key: Key) -> list[str]:
    name, spec = domain.names[key.column], domain.inputs[key.column]
    if key.cuts:
        return [f"{name} below {spec.show(key.cuts[0])}", *(f"{name} from {spec.show(cut)}" for cut in key.cuts)]
    return [f"{name} {spec.show(level)}" for level in range(spec.size)]


def _key(domain: Domain, key: Key) -> str:
    name, spec = domain.names[key.column], domain.inputs[key.column]
    if key.cuts:
        return f"band of {name} (from {listed([spec.show(cut) for cut in key.cuts])})"
    shifts = [
        f"{(added - years[0]) * spec.stride:+g} for {value}"
        for group, years in key.shifts
        for value, added in zip(_values(domain, Key(group)), years, strict=True)
        if added != years[0]
    ]
    return f"{name} (shifted by {listed(shifts)})" if shifts else name


def _term(domain: Domain, term: Term) -> str:
    carriers = [domain.names[column] for column in term.carriers]
    if term.cap is not None:
        carriers[0] = f"min({carriers[0]}, {term.cap:,.12g})"
    is_factor = term.role.multiplies and not carriers
    entries = zip(product(*(_values(domain, key) for key in term.keys)), term.values, strict=True)
    shown = [
        " × ".join([_figure(is_factor + value), *carriers]) + (f" for {' with '.join(where)}" if where else "")
        for where, value in entries
        if value not in (0, c.NO_MINIMUM)
    ]
    if len(shown) > c.FEW_LEVELS:
        shown = [" × ".join([f"a table by {listed([_key(domain, key) for key in term.keys])}", *carriers])]
    return "1 plus " * (term.role.multiplies and not is_factor) + listed(shown)


def describe(domain: Domain, shell: Shell) -> Iterator[str]:
    """The steps in their order. Each statement continues the output's name."""
    by = f" by {listed([_key(domain, key) for key in sorted(shell.cells)])}" if shell.cells else ""
    if shell.amount is None:
        yield f"starts from a rate{by}" + f", in steps of {shell.step:g}" * bool(shell.step)
    else:
        steps = f", in steps of {shell.step * c.PER:g}" * bool(shell.step)
        yield f"starts from a rate for each {c.PER:,g} of {domain.names[shell.amount]}{by}{steps}"
    stages = zip(
        (Role.LOADING, Role.INNER, Role.FACTOR, Role.OUTER), (*shell.rounds[:2], None, shell.rounds.final), strict=True
    )
    for role, rounding in stages:
        for term in (term for term in shell.terms if term.role == role):
            yield f"then {'is multiplied by' if role.multiplies else 'adds'} {_term(domain, term)}"
        if rounding and rounding.step:
            way, _, ties = rounding.way.rstrip(",").partition(",")
            yield f"then is rounded {way} multiple of {rounding.step:g}{ties and ','}{ties}"
    if shell.least:
        yield f"is at least {_term(domain, shell.least)}"
