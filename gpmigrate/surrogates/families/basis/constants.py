"""What steers the search for a basis. Gains and prices are in log evidence; "a row" is one answer of one output."""

# What an input could be
LEAST_OLDEST_AGE, LEAST_AGE_RANGE = 30, 5  # an input that stays below 30, or hardly varies, is nobody's age
USUAL_AGES = (14, 55)  # entry ages seldom start below the first, or end below the second
LEAST_END_AGE = 40  # an input that never falls below this is an age to be reached, and no term
MOST_COUNTS, MOST_PARTNERS = 10, 4  # inputs tried as times, and as one of two lives: castings grow with the cube
FEW_LEVELS, FEW_WORDS = 12, 40  # an input with no more numbers, or words, than this may be a group
FEW_GROUPS = 4  # levels; a start gives each of so few its own table
RATE_UNITS = (1.0, 0.01)  # a rating or an interest rate is a share, or per cent
RATE_RANGE, HIGHEST_INTEREST = (0.01, 10.0), 0.2  # of the greatest value, as a share
LONGEST_GUARANTEE = 30
FIXED_TIMES = (1, 2, 3, 5, 10)
SPREAD_YEARS = 5  # over which the law spreads acquisition costs
USUAL_ZILLMER = 0.02  # of the premium sum
MONTHS = 12
CAPS = (5, 10, 20, 25, 30, 35)  # of a term, as for acquisition costs
FIXED_AGES = (60, 65, 67, 70, 75, 80, 85, 90, 95, 100)
SELECT_YEARS, FIRST_SELECT_YEARS = (1, 2, 3, 5, 10, 15, 25), 10
YIELD_CURVE_YEARS = 50
LAST_AGES = (100, 110, 120, 115, 105)  # where tables usually end

# The priors
USUAL_FORCE, FORCE_SPREAD = 0.02, 0.02  # the second times a spread of log q
USUAL_HAZARD = (4e-4, 0.01, 0.1)  # Makeham's constant, Gompertz's hazard at 65, and its yearly growth
SPREADS = {"level": 0.5, "smooth": 0.5, "rough": 0.02, "select": 0.15}  # of log q, before the evidence moves them
# Times those. Wider tables turn wild at old ages. A narrower rough one draws the fit towards less interest and more
# deaths, which answers often cannot tell from the truth, and which makes the same scatter look smaller.
WIDEST = {"level": 1.0, "smooth": 2.0, "rough": 10.0, "select": 3.0}
NARROWEST = {"level": 1.0, "smooth": 0.02, "rough": 0.8, "select": 0.02}
WIDENING = 3.0  # of the rough tables' spread, after a stall
WAVES = 11  # with a slope, they follow a graduated table to about 1%
TERM_SPREAD = 3.0  # times the output: room for a reserve's two parts, but not for huge terms that cancel
WIDEST_SHARE = 2.0  # the spread of a cost inside a denominator or a hidden reserve

# The answers
MARGIN = 300  # the fit aims this far inside the tolerance, because exact answers need fewer calls
SIZE_FLOOR = 0.3  # of a typical output: a misfit is relative to no less, as where a reserve passes through 0
CENT = 0.01  # answers that are all whole cents were rounded, whether or not the tariff file says so
LEAST_ANSWERS = 40  # fewer tell no formula from another
MOST_POLICIES, SEARCHED_POLICIES = 4_000, 700  # a basis has a few hundred numbers, and more policies only cost time
MOST_OUTPUTS = 12
MOST_WEIGHTS = 1_500
CHUNK = 2_000  # policies whose slopes are held at once

# The solver
FELT = 1e-8  # a weight that moves the answers less than this, against its prior, is left out of the algebra
CORRECTIONS = 4  # of one step, back to the floor of its valley
DAMPING_STEP, DAMPING_TRIES = 10.0, 8
POOR_STEP, GOOD_STEP, FULL_STEP = 0.1, 0.7, 0.9  # shares of the foretold gain
NEGLIGIBLE_GAIN = 0.3
LEAST_DENOMINATOR = 0.02  # of its lead; nearer to 0 lies a pole
LARGEST_LOADING = 30.0  # exp must not overflow
COOLING = 30.0  # the noise falls by at most this factor in a step
LEAST_NOISE = 1e-12
STEPS, SETTLED_GAIN = 12, 0.02  # for one fit; it ends sooner when a step gains less than this for each row

# Sketches
SKETCHED_POLICIES = 160
NUDGES = ((0.005, 1.0, 0.0), (0.0, 1.35, 0.0), (0.0, 1.0, 0.0015))  # more interest, more deaths, and running costs
NUDGE_RANGE = (-5.0, 6.0)  # how many nudges a sketch may take
LEAST_POWER = 0.25  # of an amount, or of 1 / frequency, for the output to scale with it
MOSTLY = 0.9  # of the policies, for one time to count as before another
NEAR_ZERO, ZERO_FLOOR = 0.02, 0.1  # an output that comes this near 0 is compared above this floor
MOST_WITH_BONUSES = 4.0  # times the sum insured
LEAST_CASE = 25  # policies, for a group to have a sketch of its own
SECOND_LIFE_PRICE, CASES_PRICE, ODD_AGE_PRICE = 1.2, 3.0, 1.5  # factors on a sketch's misfit
RACERS, RACE_RANGE = 3, 6.0  # sketches that are fitted: the best few, within this factor of the best one's misfit

# Prices. A mimic gains in proportion to the rows, so roles are priced for each row: at the first rate, and after each
# stall at the next.
RATES = (0.1, 0.03, 0.005)
LIFE, START, TIME, DENOMINATOR, RISING, STATUS = 3.0, 1.5, 1.0, 1.5, 1.0, 0.5
TIME_PART = 0.5  # for each further input, constant or cap in a time
CONTEXT, CONDITION, COMPARISON, VALUE = 0.2, 0.8, 2.0, 0.05
BEND, ACCRUAL, GROWING = 1.0, 0.5, 0.3
TERM, FACTOR, TWIN_VALUES = 0.1, 0.03, 1.5  # the last for two present values at one time in a product
EFFECT, EFFECT_INPUT, SELECT = 0.1, 0.5, 0.3
PART_PRICE, FACTOR_PRICE = 4.0, 1.5  # once, and not for each row: above what the best useless part gains by chance
KEEPING = 0.7  # of its price for a part to stay, so that it does not come and go

# Growth
PROBES = 10  # random residuals that show how much of a candidate the fit already has
SHORTLISTS = {"value": 250, "adjustment": 120, "waiver": 200, "denominator": 80, "loading": 30, "bend": 10, "growth": 5}
KNOTS = (0.01, 0.03, 0.07, 0.13, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97)  # quantiles at which a bend starts
FIRST_LIMITS = ((0.05, 0.3), (0.2, 0.7))  # quantiles of the sum at risk at which a floor and a cap start
FIRST_SHARE = 0.01  # of the sum at risk, for a charge
FIRST_GROWTH = 0.03  # of the interest on accrued bonuses
ROUND_SUMS = (1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 7.5, 8.0)  # times a power of ten: where a rebate may begin
SHORTLIST_PRICE = 3.0  # times a role's price, so that terms on familiar roles are all there to be paired
MOST_FACTORS, MOST_VALUES = 7, 3
CHOICES, LEAST_SHARE = 4, 0.1  # in a pass; one that gains less than this share of the first waits
PAIR_EDGE = 1.5  # two terms at once must gain this much more than the best one alone
LINEAR_SHARE = 0.9  # of the misfit; beyond it a gain counts as linear, since the noise will not hold still
REACH = 0.03  # the relative misfit that dropping a part may cause before the refit
SAFE_MISFIT = 4.0  # times the noise, on a second and cautious try

# One line of search
EXACT = 2.0  # times the floor of rounding and margin
SETTLED = 0.15  # tolerances of misfit, below which only more answers are wanted
STARVED, STARVED_SHARE = 10.0, 0.25  # times the noise: so it is, too, where this many answers are that hard to foretell
STALL, PROGRESS = 0.1, 0.4  # gains for each row: the misfit fell by a tenth, or by a third
PRUNING_SLACK = 0.05  # for each row
PATIENCE = ((2, 0.05), (4, 0.01), (7, 2e-3), (12, 1e-4), (25, 0.0))  # after so many passes, the misfit to be below
PASSES_TO_A_CHARGE = 2  # after which a value that has a charge has shown a bend
FEW_NEW_TERMS = 2  # in a value, beyond the textbook's; with more it is built once more
SHORT_RUN = 4  # passes, for a line that starts from another's formula
MOST_UNUSUAL = 5  # terms for each output that no textbook has; more are a heap of mimics
MOST_BORROWED = 12  # terms that a new output takes over from the others
# Relative misfits: a table's name may cure the first, the formula is probably right below the second, and below the
# third a basis has been found.
WORTH_MATCHING, NEAR_MISS, CLOSE = 0.01, 3e-3, 3e-5
REHEAT = 0.01  # of a new output's misfit, for those already fitted: they may have to move along a valley
HOSTED_MISFIT = 0.01  # up to which a value during the contract stays on the basis of the others
STRAGGLER = 30.0  # an output with this many times the best one's misfit is given a basis of its own

# From round to round
ATTEMPTS, GROWTH = 3, 2.0  # fresh starts for one output, and the growth of its answers between them
RUNNING_EFFORT = 0.25  # of a pass in vain, for a near miss of a value during the contract: no other family learns those
FIRST_EFFORT, POLICIES_PER_PASS = 14, 200  # passes in vain for each output, and one more for so many policies
POOR_SKETCH = 0.05  # a misfit; from a worse one, a tariff so plain that tables do at once needs a single pass
POOR_START = 0.03  # a true basis starts below 0.02, once it has smooth tables and the usual costs
PROMISING_START = 1e-3  # a misfit; an output that starts worse waits for the others
TERM_PRICE = 16.0  # a factor on a sketch's misfit for each term, in the order of outputs
HOST_PRICE = 2.0  # other outputs' basis is tried unless a usual one gives a sketch that is this much better
ROUND_PROGRESS, STALLS = 2.0, 2  # a line whose misfit does not fall by this factor for so many rounds is given up
GOOD_ENOUGH = 5.0  # tolerances of another family's left-out error, at which no more basis is sought
HANDICAP = 200.0  # on a near miss's left-out error while answers are still bought: it would choose them badly

# Published tables
SHIFTS = tuple(range(-8, 9))
NEIGHBOURS = 3  # the tables of a unisex blend stand this near each other in their source
MULTIPLES = (0.2, 5.0)
SHIFT_PRICE, BLEND_PRICE = 1.5, 4.0  # factors on a match's misfit
BLEND_DECIMALS = 2
MATCHED_ROWS, LEAST_MATCHED = 200, 12  # for each group
MATCHING_NOISE = 1e-4  # a table is first judged on the linearised model, which is no better than this
MATCHINGS, MATCH_PROGRESS = 8, 1.2  # matches in a row, while each lowers the misfit by this factor
FAR_MATCH = 30.0  # times the fitted table's misfit; a worse match is no start for another
PROMISING = (2.0, 1e-5)  # a match is pursued within this factor of the fitted table's misfit, or below this misfit
MATERIAL = 1e-3  # of log q; a smaller effect is not reported
SAME = 1e-4  # a log multiple below this is reported as none

# Tidying up
TIDY_REACH = 6.0  # standard deviations within which a number may be moved
NO_CHANCE = 20.0  # times that reach, within which a round number has to be the only one so round
ARITHMETIC = 1e-12  # relative
SURELY_ROUND = 1e6  # times its reach, for a number that has been set on purpose
FREE_REACH = 0.01  # a benefit whose coefficient can move so far has equal terms beside it
WRITTEN_DIGITS = 13  # of a coefficient, so that 0.97 · (1 / 0.97) is written as 1
TERM_DIGITS, MANY_DIGITS = 2, 8  # the length of a term apart from its number, and of a number that is not round
COLLECTION_SHARES = tuple(share / 400 for share in range(81))  # of a premium, up to a fifth
KEPT_SHARES = (0.5, 2.0)  # of a premium's coefficient; any other is no matter of costs
KNOWN_INTEREST = 5e-5  # a reach below half a basis point
MOST_RATES = 100  # of interest, or multiples of a table, that are looked at
