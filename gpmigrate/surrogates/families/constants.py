"""What steers the contest between families, and the GP that challenges the others."""

# The amount that an output scales with
SMALLEST_AMOUNTS = 50  # the lowest fiftieth of a range says little: fees outweigh it, and 0 has no logarithm
LEAST_TELLING = 10  # answers; a regression on fewer is chance
PROPORTIONAL = (0.55, 1.45)  # the powers of an amount that count as its first, in spite of fees and discounts

# Judging a fit
ERROR_QUANTILE = 0.95  # the rest may lie on rare levels, which nothing foretells
HOPELESS = 1e300  # an error that stands for an infinite or undefined one, which JSON lacks
SURPRISE = 4.0  # standard deviations that chance hardly gives among thousands of answers

# When the leader is challenged
GROWTH = 1.5  # of the answers between challenges, so that all of them cost a few times the last
PROGRESS = 3.0  # a leader whose error has not fallen by this factor since the last challenge is stuck
NO_STRUCTURE = 0.02  # a relative misfit that even a first rough fit of the right kind stays below
LEAST_TO_CHALLENGE = 3  # answers
TIME_SHARE = 0.5  # of a time limit for one step of a fit, so that the later ones get some

# Who wins, and who rests
MANY_ANSWERS = 3_000  # from here on a challenge is dear, and left-out errors flatter no search
CLEAR_DEFEAT = 6.7  # times the leader's error; with many answers any defeat is clear
DEFEATS = 2  # one that has lost clearly this often in a row is not tried again
REMAINDER_DEFEATS = 1  # two formulas in place of one are a last resort
REMAINDER_HANDICAP = 2.0  # and must be clearly better

# Rounded answers
TIPPED = 0.25  # steps of misfit, so that an answer that is rounded the other way never counts as odd
CAUTION = 2.0  # on the standard deviation: a linearised posterior is too sure where few answers reach
NEAR_A_TIE = 1e-3  # steps
SHARED_DOUBT = 0.5  # the part of a doubt about the rounding that answers for other policies can settle

# The GP
ROUGH_AXES = 3  # each adds a term to the kernel; a tariff has tables by entry, attained and final age
GP_HANDICAP = 1.25  # with many answers it has to earn its cost, which grows with their cube
TUNING_ROWS = 600  # enough to tell a few dozen lengthscales
FIRST_STEPS, LATER_STEPS = 40, 15  # of tuning; a later fit starts from the last
LARGEST_LOG = 100.0  # far from all answers, exp must not overflow
