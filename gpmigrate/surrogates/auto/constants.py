"""What steers `auto`: its stages, the order of its outputs, and the search for regimes."""

# Stages
FIRST_STAGE = 700  # answers; the structure shows in a part of a large first sample, where wrong turns are cheaper
STAGE_TIME_SHARE = 0.25  # of a time limit, since each stage has half the answers of the next
PREPARING_TIME_SHARE = 0.25  # for a family's work on all outputs together

# The order of outputs, and their links
ORDERING_ROWS = 2_000  # lines between outputs show in far fewer
FLATTENED_VALUES = 4  # chance lets two or three policies share a rounded value
TWINS = 1e-6  # of its range: an output this close to a line in another would only magnify that one's errors
LINK_STEP = 1e-7  # relative, for the slope in an earlier output: above float64's noise, and within one regime
LINK_ROUNDINGS = 200  # steps of a line that is rounded in the formula, which a small step would not move
LINK_FLOOR = 1e-3  # of its spread, so that the step does not vanish where that output is 0

# Regimes
LEAST_SMOOTH = 20  # fewer answers outside the formulas are taken for formulas not yet found
MOST_MISPLACED = 0.25  # common values that rules misplace more often are grades, and no regimes
SMOOTH_FITS = 0.25  # tolerances within which the smooth part counts as right in a formula's place
WITNESSES = 3  # answers before an arrangement of the regimes' values counts as seen
DOUBT_VARIANCE = 0.25  # times the squared gap between two regimes: either is as likely

# The regimes' formulas
LEAST_AMOUNTS = 3  # on a constant; an output that scales with an amount repeats its extreme at that amount's limit
TRIALS = 150  # of RANSAC: finds a line in three terms that a third of the answers left follow
MAX_LINES = 16  # a floor, a cap and a share for each of a few groups
LEAST_SUPPORT, LEAST_SUPPORT_SHARE = 6, 0.05  # of the answers left; fewer can line up by chance
DERIVED_SHARE = 0.9  # lines count only where they explain nearly every answer
SLACK, TRIAL_SLACK = 1.1, 2  # times what rounding explains; a line through rounded answers is itself off
REFINING_SLACKS = (3, 2, 1.3)  # so that answers of a neighbouring regime drop out in turn
ARITHMETIC = 1e-10  # relative: what an unrounded calculator's own arithmetic may add
BETTER_LINE = 1.02  # a later line, which has more terms, has to explain clearly more
MAGNIFICATION = 4  # a line that enlarges an earlier output's permitted error further cannot meet this tolerance
ROUND_DECIMALS = 6  # a coefficient with fewer is taken for the tariff's own figure

# The rules that choose among regimes
MAX_LIMITED = 3  # regimes with floors and caps: the usual case, and a waiver or two
MAX_RIVALS, RIVAL_SLACK = 4, 2  # other rules that are kept as doubts, and how much longer those may be
FEW_RULES = 8  # a longer list is a table, whose rivals are dear to find and seldom as short
MAX_RULES = 24  # a longer list only learns the answers by heart
MAX_CONDITIONS = 4  # in one rule
LEAST_COVERED = 2  # answers; a rule for one is no rule
RULE_STARTS = 4  # first conditions that are tried, each on another feature
CONDITION_PRICE = 1.3  # a longer rule for the same regime has to cover this many times the answers
RULE_ORDER_PRICE = 4  # and to go first: short rules are the likeliest to be the tariff's own
SMOOTH_RULE_CONDITIONS = 2  # a rule for the smooth part counts as longer, so that this part stays the default
