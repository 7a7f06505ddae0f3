"""What steers the search for a shell, and the calls that it asks for. Residuals are in units of the noise's bound."""

# What the answers show by themselves
FEW_LEVELS = 12  # an input with no more values may be a mode, a class or a rider
MANY_LEVELS = 60  # an input with more may be an amount in thousands
COARSE_SHARE = 0.1  # of the answers; the small ones have the tightest tolerance
ARITHMETIC = 1e-11  # relative: what an unrounded calculator's own arithmetic may add
HAIR = 1e-7  # steps: above float64's error in a premium, and below the distance of any decimal from a tie
LEAST_AT_MINIMUM, FLAT_SPAN = 3, 1.3  # amounts, and their ratio; rounding alone makes neighbours share an answer
NO_MINIMUM = -1e300

# Knots
STRAIGHT = 2.0  # the first answer of a stretch is off by the noise, and so is each other one
MOST_KNOTS = 14  # more are a curve, or a kink that moves from policy to policy
AS_GOOD = 4.0  # squares by which the place of a cut may be worse than the best

# The regression
MOST_ROWS = 1_500
DEPENDENT, NEW_DIRECTION = 1e-7, 1e-11  # a column's length, and its square, that the others may leave of 1
LARGEST_FACTOR = 100.0  # and its reciprocal; a more extreme one would mimic a fee that is waived
STEPS, HALVINGS, NEGLIGIBLE = 25, 6, 1e-4
EXACT_SQUARE, EXACT_WORST = 0.5, 2.5  # rounding alone gives a mean square of at most a third

# The search
LEAST_SQUARE = 0.02
PRICE, TERM_PRICE, ENTRY_PRICE = 3.0, 2.0, 0.1  # in log evidence: a determined number, a term, any entry of its table
FORETOLD_SHARE = 0.9999  # so that a large table which is linearly exact does not hide a small one that is nearly so
TRIED = 2  # terms of each kind that are fitted in a step
MOST_ENTRIES = 128
MOST_NEW_TERMS, PASSES = 4, 3
PROGRESS, BREAKTHROUGH = 0.9, 0.3  # what a step may leave of the squares: along the amount, and for another input
LEAST_PROOF, PROOF_PER_NUMBER = 3, 1.5  # answers that agree with others of their cell
LEAST_FREEDOM = 20
LEAST_MATCHES = 3  # cells with the same rate as another group has at a shifted age
SAME_RATE = 2.0  # times what the noise can do to either of two rates
MOST_ODD = 0.005  # of the cells with several answers: so many may hold a slip

# The rates' step
SHARP = 0.2  # steps; a rate with a wider standard deviation could be anything
OFF_LATTICE, MOST_OFF_LATTICE = 0.01, 0.1  # of the rates: as expected of typos, and at the most
APART = 8.0  # standard deviations, for two rates to count as two
LATTICE_RATES, LEAST_RATES = 40, 8
MOST_STEPS = 1e7  # in the largest rate; any finer rounding is within every tolerance
FACTORS = (800, 13_000)  # in ten-thousandths: modal factors and loadings
MONTHLY_FACTORS = (1_000, 1_200)  # in thousandths, for a twelfth of the year's premium
LATTICE_EVIDENCE = 20.0
USUAL_STEPS, USUAL_FEES = (1e-5, 1e-6), (0.0, 300.0, 0.5)  # for the hint that needs no probes
VOTERS, GROUP_VOTERS = 400, 40
HINT_SHARE, HINT_REACH = 0.2, 0.51  # of the answers, as one mode among several has; and steps of the output

# Round figures
LEAST_SCATTER = 100.0  # the noise's bound over the least standard deviation that is believed
SCATTER_MARGIN = 1.5  # the terms' own errors come on top
SURE = 0.12  # steps of standard deviation, within which a rate is its nearest multiple
SIGMAS = 4.5
DIGITS = 13
ROUND_ENOUGH, CLEARLY_ROUND = 4.0, 100.0  # one number in half so many is that round by chance
SCATTERS = (1.0, 3.0)  # an inner rounding moves the answers of some modes more, and all of them one way
CENT = 0.01
LAST_TYPED = 1e-10  # rounding to this gives the float64 that a typed decimal has
FEE_SHIFTS = (0.0, 0.5, -0.5, 1.0, -1.0, 2.0)  # steps of the rounding
NEARLY_RIGHT = 12  # roundings that are tried again in float64
TIES = 30  # policies that are asked to see which way a tie goes

# The table
BISECTIONS = 24
OPEN_NOISE = 2.5  # times the noise: the best answer of a cell leaves twice that
WILDEST = 100.0  # times the largest rate: a typo may be a decimal mark out of place
HUGE = 1e30  # stands for no limit
MOST_LISTED = 1_000_000  # combinations of the cells' inputs
CORNERS, REDRAWS = 3, 8

# Probes
SEED = 0x5E11
EARLY = 200  # answers, which stay the same as more come; most are uniform draws
ANCHORS, FURTHER_ANCHORS = 5, 3
LINE = (0.0, 0.02, 0.06, 0.13, 0.23, 0.37, 0.55, 0.77, 1.0)  # of the amount's range
INSIDE_A_KINK = 4
ROUND_AMOUNTS, SECTIONS_AT_ONCE = 48, 24
CROSSED_LEVELS = 2
TWINS, TWINS_PER_TERM = 20, 10
WITNESSES, WITNESS_POOL = 3, 5_000
MOST_IN_A_CELL, TELLING_DRAWS = 8, 12

# When a shell is sought, and when its table is asked for
LEAST_LINES = 40  # with a second answer, for labelled rows to be searched
GROWTH = 1.5  # of the answers, between two searches
SEARCHES = 3  # in one round, each on the answers up to the last that contradicts the shell before
VAIN_SEARCHES = 2
LARGEST_TABLE = 30_000  # combinations, of which constraints may leave a third
TABLED_NOISE = 1.1  # tolerances
PLAUSIBLE_TABLE = 5_000  # cells of the many-valued inputs
SMALL_TABLE = 1_500  # cells; a formula for rounded rates would take nearly as many calls, and miss a typo
TABLE_TIMES, SMOOTH_TABLE_TIMES = 5.0, 2.0  # the answers so far, that a table may take: of rounded rates, and of others

# A smooth formula for rounded rates
PER = 1_000.0  # of the amount: what the families see is a rate as it is printed
# Its tolerance for them, in steps. Cells that are chosen close to a tie scatter more, though the formula is right.
CORE_UNIT, TIES_UNIT = 1.5, 3.5
TYPO = 1.5  # steps by which a rate has to differ from the formula's
MOST_CHOICES = 2.5  # steps; a cell whose rate is less certain tells them nothing
DOUBT_POOL = 200_000  # policies, where the cells are too many to list
NEAREST, FARTHER = 4_000, 30_000  # of them, whose doubt is worked out
NEGLIGIBLE_CELLS = 0.1  # that are expected to round the wrong way
LEAST_DOUBT = 0.002  # the chance of rounding the wrong way for which a call is spent
NEGLIGIBLE_DOUBT = 4e-5  # of the domain; a certificate's draw then passes at least five times in six
CHECKS, ANSWERS_PER_CHECK = 60, 500
DOUBTS, TIMES_AT_ONCE = 150, 4  # in a round: a basis has about as many numbers, and an answer halves one's range
MOST_TORN = 0.2  # of the answers that share a cell; a shell that more of them contradict is given up
SAME_RATES = 0.02  # relative; a new shell whose rates differ more has another rate in it
