"""What steers the search for a ratio of tables. Evidence is a log probability, and so are the prices.

A ratio's left-out errors, its rivals' pace and their rest follow the contest's constants.
"""

# The equation. Models of the run formats 1 and 2 are written out with these, so they cannot change.
LARGEST_LOADING = 30  # exp(M) must not overflow
LEAST_DENOMINATOR = 1e-6  # Q is near 1 on the answers, and may cross 0 far from them
RATE_ROOM = 0.5  # of the rates seen, how far a prediction may lie outside their range

# The functions along an axis
BAND_STARTS = (1, 2, 3, 4, 6, 9, 14, 22, 34, 54, 90, 150, 250, 400)  # a band adds about 60% to the detail before it
LEAST_LAST_BAND = 1.2  # a last band that adds less than this factor joins the one before
SINGLE_DEGREES = 4  # the degrees below this always have a band each
CONTINUOUS_DEGREES = 14  # a tariff's curves in interest or amount are smooth between their kinks
CONTEXT_BANDS = 3  # up to four levels, as for sex or frequency
ROUGH_BAND = 6  # detail from degree 9 up is a table's, and no curve's
MAX_CELLS = 1_200_000  # of one lookup table: 10 MB

# The noise
MARGIN = 100  # the fit aims this far inside the tolerance
LEAST_NOISE = (2e-9, 1e-3)  # limits of that aim: what float64 can solve, and what still shows the structure
BARE_NOISE, BROAD_NOISE = 0.3, 0.01  # the misfit that a start expects, from two constants or from many tables
POSITIVE_FLOOR, SIGNED_FLOOR = 0.003, 0.1  # of a typical answer: below this, errors are absolute and not relative
LEAST_AMOUNT = 1e-3  # of the largest, so that an amount of 0 has a floor too
EXACT = 1.5  # times the least noise: the fit can gain nothing more
FLATTERY = 1.5  # the blocks were chosen on the same answers that are left out; this fades with many

# The solver
JITTER = 3e-14  # of each diagonal entry: the least that float64 factorises
SPRING = 1e4  # holds Q's mean, and is far stiffer than any prior
DAMPING = 3.0  # keeps a step in M or O within the reach of their linearisation
LIFTED_DENOMINATOR = 0.02  # where new answers find Q at or below 0, it restarts from this
NEWTON_STEPS = 3  # the problem is nearly quadratic
LARGEST_SHRINK = 0.8  # of Q in one step, so that it stays positive
BACKTRACK, SHORTEST_STEP = 3, 1e-4  # of the line search
LEAST_DESCENT = 0.05  # in evidence: too little to decide anything
TURNS = 6  # of weights, priors and noise in one pass
STEADY_NOISE = (0.75, 1.33)  # a change of its variance that needs no further turn
PRIOR_FALL, NOISE_FALL = 100, 1e3  # the most in one turn, since a prior or a noise that collapses never recovers
LARGEST_PRIOR, LEAST_PRIOR = 1e4, 1e-30  # the targets are near 1
LOWER_PRIOR = 0.3  # of a block's prior, what the next smoother blocks keep

# Passes
FINAL_PASSES = 3  # times the usual, when no later round can go on with the search
RIVAL_PASSES = 1.5  # a fresh start has to catch up
PASS_COST = 1e11  # a pass with more arithmetic than this counts as several
THINNING_PASSES = 3  # a broad start is only pruned at first
STALL = 0.35  # evidence for each answer: the misfit fell by less than 30%
CONVERGED, CONVERGED_RATE = 10, 0.02  # a gain, and more for each answer, that refitting the same blocks can give
GRACE_PASSES = 3  # a rival is given up if as many more of its best recent passes would not catch up
UNCHANGED_NOISE = (0.5, 2)  # with the same blocks, an exact fit whose variance moved less is finished

# Growth: what is looked at
MAX_WEIGHTS = 4_000  # a pass costs their cube
FREE_WEIGHTS, WEIGHTS_PER_ANSWER = 200, 1.5  # priors hold up a few more weights than answers
MAX_BLOCK = 400  # functions; a larger one would crowd out the shortlist
MAX_ORDER = 6  # dimensions in a block: two tables and their contexts
MAX_DEPTH = 4  # of involvement; at this one every block is admitted
DOUBTED_DEPTH = 3  # axes that contradict the survey wait until then
DERIVED_CROSSING = 2  # depths for each further sum of inputs in a block: such products mimic nearly anything
FIRST_BANDS = 6  # of a new axis are tried at once, since a table may lack a smooth part
LEAP_FROM, LEAP = 4, 3  # from this band on several are tried at once, since a table's bands are uneven
GAP_ODDS = 8.0  # against screening a block, for each smoother one that is missing
SCREENED = 8_000  # functions that get a cheap score in one pass
SKETCHES = 12  # simulated residuals: enough to rank by
SHORTLIST, SHORTLISTED_BLOCKS = 900, 400  # the functions and blocks that get an exact score
SHORTLIST_SHARE = 0.5  # of the present weights, if that is more: it then costs no more than the fit
STRANGER_DISCOUNT = 4  # on the cheap score of a block on a new set of axes

# Growth: what is taken
BLOCK_PRICE = 5.0  # above what the best of a thousand useless blocks gains by chance
GAP_PRICE, GAP_RATE = 1, 0.3  # for each smoother block that has to come too, and for each of its functions
DIMENSION_PRICE = 4.0  # there are dozens to choose from
DOUBT_PRICE = 25.0  # the survey is seldom wrong
CROSSING_RATE, DOUBT_RATE = 0.01, 0.05  # for each answer: a mimic explains a share, and so gains with the data
STRANGER_SHARE, FAMILIAR_SHARE = 0.05, 0.005  # of a pass's best gain; a block that gains less waits for the next
STALE_GAIN = 0.9  # a block whose gain is still this close to the next one's is taken without sorting anew
MAX_PRIOR = 1e2  # of a new block, so that it starts within the linearisation's reach
PRIOR_GRID = (-1.5, 5, 27)  # powers of ten around the prior that the data just resolve, four to a decade
ROUNDING_FLOOR = 100  # times the jitter: a smaller curvature is float64's noise
MOST_EXPLAINED, LEAST_LEFT = 0.999, 0.02  # of the misfit, by one block and after all: the linearisation ends there

# Pruning
KEEP_GAIN = 2.0  # below the price of adding, so that no block comes and goes
KEEP_GROUP = 12.0  # a whole table has to be worth a few blocks
MAX_GROUP = 500  # functions; a larger group is dear to judge, and hardly ever useless
SAFE_DENOMINATOR = 0.3  # of its value: dropping a block must not shrink Q further

# Rivals
MAX_PAIRS = 60  # sums, and comparisons; those that the survey allows come first
ROWS_PER_TABLE = 250  # before whole tables along all rough axes can be told apart
MAX_TABLES = 6  # an output's own rough axes, and those of one earlier output
SMOOTH_START, ROUGH_START, START_PER_ANSWER = 1_500, 2_600, 2  # weights: a few seconds' work
SMOOTH_BANDS = 5  # all that lie below the rough ones
FEE_PRIOR, LOADING_PRIOR, CONTEXT_SHARE = 1e-4, 1e-3, 0.01  # fees, loadings and contexts change a few percent
BAND_DECAY, SLOW_DECAY_FROM = 0.1, 8  # of a start's prior with each band; from there a table's noise halves the pace
LINK_REACH = 1e4  # a premium rate is small and multiplies an annuity, so its tables need far larger weights
CLEAR_DEFEAT = 0.5  # evidence for each answer: the rival's misfit is 65% larger
FAR_OFF = 100.0  # tolerances of left-out error, from which the output may not be proportional after all
