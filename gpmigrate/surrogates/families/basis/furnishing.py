"""The usual costs and effects, for the search to thin out.

Growing part by part can settle on a mimic of the true structure. A start that contains the truth seldom does.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations, permutations, product

from gpmigrate.formula.survival import Kind
from gpmigrate.mortality import OLDEST
from gpmigrate.surrogates.families.basis import constants as c
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis
from gpmigrate.surrogates.families.basis.novelties import accruals
from gpmigrate.surrogates.families.basis.structure import (
    EACH_YEAR,
    NOW,
    Accrued,
    Context,
    Effect,
    Excess,
    Factor,
    Form,
    Inverse,
    Place,
    PresentValue,
    Rule,
    Shape,
    Side,
    Status,
    Term,
    Time,
    Years,
    is_running,
    is_yearly,
    spelt,
)
from gpmigrate.surrogates.families.basis.vocabulary import Vocabulary
from gpmigrate.tariff.axes import Axis

_Product = tuple[Factor, ...]


def furnished(
    known: Hypothesis, sketch: dict[Term, float], inner: dict[Term, float], vocabulary: Vocabulary
) -> Hypothesis:
    start = replace(known, terms={**inner, **known.terms, **sketch}).tidied()
    start = start.with_parts(usual_terms(start, sketch, vocabulary))
    if any(isinstance(factor, Accrued) for term in sketch for factor in term.factors):
        start = _with_surplus_rates(start, sketch, vocabulary)
        # A premium cannot tell running costs from less interest, and may have dropped them. Bonuses can.
        start = start.with_parts(usual_terms(start, known.terms, vocabulary))
    start = _with_spread_costs(start, sketch, vocabulary).with_parts(_bonuses_so_far(known, sketch))
    cases = {context.axis for term in sketch for context in term.contexts}
    groups, numbers = vocabulary.free(start)
    few = [own for axis, own in vocabulary.groups.items() if len(own) <= c.FEW_GROUPS and own[0] in groups]
    groups = [case for own in few if own[0].axis not in {*vocabulary.frequencies, *cases} for case in own[1:]]
    numbers = [number for number in numbers if all(number.axis != own[0].axis for own in few)]
    new = [life for life in start.lives if life not in known.lives]
    return start.with_parts(_usual_effects(new, groups, numbers, vocabulary, with_interest=not known.lives))


def _with_spread_costs(start: Hypothesis, sketch: Iterable[Term], vocabulary: Vocabulary) -> Hypothesis:
    """A surrender value may write off the acquisition costs in equal parts, over some years or the premium term.

    They are a share of the sum, or of all premiums.
    """
    for term in sketch:
        for due, net in product(filter(_is_running, term.present_values), term.inverses):
            if net.lead != due._replace(start=NOW) or due.kind != Kind.ANNUITY:
                continue
            left = PresentValue(Kind.YEARS, Status(), due.start, (Years((), c.SPREAD_YEARS),))
            start = start.with_parts([Term.of(term.place, *term.contexts, left)])
            if due.end:
                years = PresentValue(Kind.YEARS, Status(), NOW, due.end)
                term_left = left._replace(end=due.end), Context(Axis(due.end[0].weights), Form.RECIPROCAL)
                start = start.with_parts([Term.of(term.place, *term.contexts, *term_left)])
                gross = net._replace(copy=next(start.free_copies()))
                (benefit,) = (value for value in term.present_values if value != due)
                premium = Term.of(term.place, *term.contexts, gross, benefit)
                parts = [
                    Term.of(part.place, *part.factors, *(left, years) * part.is_value)
                    for part in usual_terms(start, [premium], vocabulary)
                    if gross in (part.place, *part.factors)
                ]
                start = replace(start, terms={**start.terms, Term.of(gross, years): -c.USUAL_ZILLMER}).with_parts(parts)
    return start


def _bonuses_so_far(known: Hypothesis, sketch: Iterable[Term]) -> Iterator[Term]:
    """A surrender value may include what another output accrues."""
    for own in (term for term in sketch if len(term.present_values) == 2):
        for now, term in product((value.start for value in own.present_values if _is_running(value)), known.terms):
            for accrued in (factor for factor in term.factors if isinstance(factor, Accrued)):
                yield Term.of(Place(own.place.output, Side.ADJUSTMENT), *term.contexts, accrued._replace(until=now))


def _with_surplus_rates(start: Hypothesis, sketch: Iterable[Term], vocabulary: Vocabulary) -> Hypothesis:
    """Each use of a surplus, for each small group. Its rate is a declared one less the tariff's interest."""
    groups, numbers = vocabulary.free(start)
    rates = [n for n in numbers if any(n.axis == x.axis for e in start.effects if not e.life for x in e.contexts)]
    groups = [g for g in groups if len(vocabulary.groups[g.axis]) <= c.FEW_GROUPS and g != vocabulary.groups[g.axis][0]]
    groups = [g for g in groups if g.axis not in [*vocabulary.frequencies, *(rate.axis for rate in rates)]]
    groups = [g for g in groups if not any(g.axis == x.axis for e in start.effects if e.life for x in e.contexts)]
    terms = dict(start.terms)
    for term in sketch:
        amounts = [context for context in term.contexts if context in vocabulary.amounts]
        for accrued in (factor for factor in term.factors if isinstance(factor, Accrued)):
            growth = Place(accrued.reserve.output, Side.GROWTH)
            terms.setdefault(Term(growth), c.FIRST_GROWTH)
            cases = product([(), *zip(groups)], [(), *zip(rates)])
            for use, (group, rate) in product(accruals(accrued.reserve, [accrued.until], [growth]), cases):
                terms.setdefault(Term.of(term.place, *amounts, use, *group, *rate), 0.0)
    return replace(start, terms=terms)


def with_reserve_costs(hypothesis: Hypothesis, vocabulary: Vocabulary) -> Hypothesis:
    """The usual terms inside each reserve that bonuses rest on. Growth does not reach there."""
    parts = []
    for reserve in (f for f in hypothesis.factors if isinstance(f, Excess) and is_yearly(f)):
        place, own = Place(reserve.output), hypothesis.by_place.get(reserve, [])
        assert isinstance(reserve.lead, PresentValue)
        leads = dict.fromkeys(inverse.lead for term in own for inverse in term.inverses)
        sketch = [Term(place, (reserve.lead,))]
        inverses = [inverse for inverse in hypothesis.premium_annuities if inverse.lead in leads]
        if all(inverse.output != reserve.output for inverse in inverses):  # a net premium has its own
            inverses += [Inverse(lead, reserve.output, next(hypothesis.free_copies())) for lead in leads]
        for inverse in inverses:
            due = inverse.lead._replace(start=EACH_YEAR)
            sketch.append(Term.of(place, reserve.lead._replace(start=NOW), inverse, due))
        usual = [term for term in usual_terms(hypothesis, sketch, vocabulary) if term != sketch[0]]
        parts += [term for term in usual if isinstance(term.place, Inverse) and term.place.output == reserve.output]
        parts += [Term(reserve, term.factors) for term in usual if term.place == place]
    return hypothesis.with_parts(parts) if parts else hypothesis


def _usual_effects(
    lives: list[Years], groups: list[Context], numbers: list[Context], vocabulary: Vocabulary, *, with_interest: bool
) -> Iterator[Effect]:
    rates = [rate for number in numbers for rate in vocabulary.rates(number) if rate.number]
    interest = [rate for rate in rates if vocabulary.span(rate)[1] * rate.number <= c.HIGHEST_INTEREST]
    dates = [number for number in numbers if vocabulary.span(number)[0] > OLDEST]
    pairs = [pair for pair in combinations(sorted(groups, key=spelt), 2) if pair[0].axis != pair[1].axis]
    for life in lives:
        yield from (Effect(life, (each,), shape) for each in groups + dates for shape in (Shape.LEVEL, Shape.SMOOTH))
        yield from (Effect(life, pair, Shape.SMOOTH) for pair in pairs if len(groups) < c.FEW_GROUPS)
        yield from (Effect(life, (rate,)) for rate in rates if rate not in interest)
        yield Effect(life, (), Shape.SELECT, c.FIRST_SELECT_YEARS)
    yield from (Effect(None, (each,)) for each in groups + interest if with_interest)


def usual_terms(hypothesis: Hypothesis, terms: Iterable[Term], vocabulary: Vocabulary) -> Iterator[Term]:
    """What else a tariff is likely to have, given each of these terms, and given what its other outputs have."""
    yield from (extra for term in terms if term.is_value for extra in _bought(term, vocabulary))
    terms = [term for term in terms if term.is_value and any(value.status.lives for value in term.present_values)]
    terms = [term for term in terms if not any(map(_is_price, term.inverses))]
    leads = list(dict.fromkeys(inverse.lead for term in terms for inverse in term.inverses))
    within, loadings = _instalments(vocabulary)
    for term in terms:
        benefit, *later = sorted(term.present_values, key=lambda value: (not value.status.lives, _is_running(value)))
        known_benefits, known_premiums = _borrowed(hypothesis, term.place.output, vocabulary)
        benefits = [*_costs(benefit, leads), *_annuity_options(benefit, hypothesis, vocabulary)]
        benefits += [_from(benefit.start, factors) for factors in known_benefits]
        if benefit.kind in (Kind.ANNUITY, Kind.DEFERRED) and not term.inverses:
            correction = benefit._replace(kind=Kind.SHORTFALL if benefit.kind == Kind.ANNUITY else Kind.ENDOWMENT)
            benefits += [(correction, share) for share in within]
        premiums: list[_Product] = [tuple(later)]
        if len(later) == 1 and _is_running(annuity := later[0]):
            premiums += [(annuity._replace(kind=Kind.SHORTFALL), share) for share in within]
            premiums += [moved for part in known_premiums if (moved := _from(annuity.start, part)) != part]
        yield from (Term.of(term.place, *term.contexts, *term.inverses, *a, *b) for a in benefits for b in premiums)
        for inverse in (inverse for inverse in term.inverses if inverse.lead.kind == Kind.ANNUITY):
            lead, parts = inverse.lead, [(), *(_from(inverse.lead.start, factors) for factors in known_premiums)]
            parts += [(lead._replace(kind=Kind.SHORTFALL), share) for share in within]
            parts += [(PresentValue(Kind.YEARS, Status(), NOW, lead.end),)] * bool(lead.end)
            yield from (Term.of(inverse, *factors) for factors in parts if factors != (lead,))
        if not later and benefit.start == NOW:
            if any(context in vocabulary.amounts for context in term.contexts):
                yield Term.of(term.place, *(share for share in term.contexts if share.form == Form.RECIPROCAL))
            yield from (Term.of(Place(term.place.output, Side.LOADING), case) for case in loadings)


def _is_price(inverse: Inverse) -> bool:
    return inverse.lead.kind in (Kind.INSURANCE, Kind.COVER, Kind.DEFERRED)


def _bought(term: Term, vocabulary: Vocabulary) -> Iterator[Term]:
    """A sum that some money buys has the costs in its denominator."""
    for price in filter(_is_price, term.inverses):
        annuities = [value for value in term.present_values if value.kind == Kind.ANNUITY]
        yield from (Term.of(price, *cost) for cost in _costs(price.lead, annuities) if cost != (price.lead,))
        for annuity in annuities[:1]:
            bare = [context for context in term.contexts if context not in vocabulary.amounts]
            paid = [annuity, *[PresentValue(Kind.YEARS, Status(), NOW, annuity.end)] * bool(annuity.end)]
            yield from (Term.of(term.place, *money, price, each) for money in (term.contexts, bare) for each in paid)


def _instalments(vocabulary: Vocabulary) -> tuple[list[Context], list[Context]]:
    """The shares of a year that an annuity may lose, and the cases that may have a loading."""
    if frequencies := vocabulary.frequencies:
        loadings = [case for axis in frequencies for case in vocabulary.groups.get(axis, [])[1:]]
        return [Context(axis, Form.WITHIN_YEAR) for axis in frequencies], loadings
    # Payments a year may be given in words. Each level then has a share of its own.
    inputs = vocabulary.domain.inputs
    worded = [cases for axis, cases in vocabulary.groups.items() if inputs[axis.weights[0][0]].is_text]
    worded = [cases for cases in worded if 2 < len(cases) <= c.FEW_GROUPS][:1]
    return [case for cases in worded for case in cases], [case for cases in worded for case in cases[1:]]


def _is_running(value: PresentValue) -> bool:
    return is_running(value.start)


def _from(start: Time, factors: _Product) -> _Product:
    """With what rests on lives valued at another time."""
    return tuple(f._replace(start=start) if isinstance(f, PresentValue) and f.status.lives else f for f in factors)


def _borrowed(hypothesis: Hypothesis, output: int, vocabulary: Vocabulary) -> tuple[list[_Product], list[_Product]]:
    """What other outputs pay for, and what they divide by. A reserve has its premium's parts, valued later."""
    benefits: dict[_Product, None] = {}
    premiums: dict[_Product, None] = {}
    for term in hypothesis.terms:
        is_plain = all(isinstance(factor, Context | PresentValue | Inverse) for factor in term.factors)
        is_plain &= term.is_value or (isinstance(term.place, Inverse) and term.place.lead.kind == Kind.ANNUITY)
        if is_plain and term.place.output != output and not any(map(_is_running, term.present_values)):
            premiums |= dict.fromkeys((inverse.lead,) for inverse in term.inverses if inverse.lead.kind == Kind.ANNUITY)
            contexts = (
                each for each in term.contexts if each not in vocabulary.amounts and each.form != Form.RECIPROCAL
            )
            if isinstance(term.place, Inverse):
                premiums[term.factors] = None
            elif term.is_value:
                benefits[(*contexts, *term.present_values)] = None
    return list(benefits)[: c.MOST_BORROWED], list(premiums)[: c.MOST_BORROWED // 2]


def _costs(benefit: PresentValue, leads: list[PresentValue]) -> Iterator[_Product]:
    """The benefit, running costs over each term, and costs at the start."""
    yield (benefit,)
    status = leads[0].status if len(leads) == 1 else benefit.status
    ends = (end for end in (benefit.end, *(lead.end for lead in leads)) if end != benefit.start)
    yield from ((PresentValue(Kind.ANNUITY, status, benefit.start, end),) for end in ends)
    yield from [()] * (benefit.start == NOW)


def _annuity_options(benefit: PresentValue, start: Hypothesis, vocabulary: Vocabulary) -> Iterator[_Product]:
    """A survivor's share, and years that are paid in any case."""
    if benefit.kind not in (Kind.ANNUITY, Kind.DEFERRED):
        return
    numbers = vocabulary.free(start)[1]
    if benefit.status.rule == Rule.LAST:
        for pair in permutations(benefit.status.lives):
            reversion = benefit._replace(status=Status(pair, Rule.REVERSION))
            yield from [(reversion,), *((reversion, n) for n in numbers if vocabulary.span(n)[1] <= 100)]
    is_deferred = benefit.kind == Kind.DEFERRED
    begin = benefit.end if is_deferred else benefit.start
    for years in (
        Years(number.axis.weights) for number in numbers if len(begin) == 1 and (is_deferred or not benefit.end)
    ):
        if years in vocabulary.counts and years.span(vocabulary.domain)[1] <= c.LONGEST_GUARANTEE:
            yield (benefit._replace(kind=Kind.DEFERRED, end=(begin[0].plus(years),)),)
            certain = PresentValue(Kind.ANNUITY, Status(), NOW, (years,))
            yield (certain, benefit._replace(kind=Kind.ENDOWMENT)) if is_deferred else (certain,)
