"""What steers the handling of odd answers. `surroundings.py` says what cells, sites and clusters are."""

# What stands out
DEVIATIONS, TOLERANCES = 8, 2  # an error beyond both together is no chance
ATTAINABLE, LEAST_DEVIATIONS = 0.5, 6  # among few answers: times the root of their number, and at least
SCALE_QUANTILE, SCALE_DEVIATIONS = 0.9, 1.645  # the others' errors in deviations, and what a normal law gives there
LEAST_SCALE = 0.5  # odd answers that were fitted inflate the model's noise, but hardly by more than this
FEW, ANSWERS_PER_FEW = 3, 1_000  # sites that are set aside on suspicion; more mean that the model is wrong
MOST, MOST_SHARE = 5, 0.02  # sites that are worth a closer look
LEAST_ANSWERS = 30  # fewer make no rule to which there could be an exception

# Gross slips
DEGREE, MOST_LEVELS, ANSWERS_PER_TERM = 4, 50, 5  # of the stiff surface
REWEIGHTINGS = 8
GROSS, LEAST_GROSS = 8, 0.05  # times what most answers stay within, and at least this far in the logarithm

# Whether they bend the model
BENDING_SHARE = 0.25  # of all squared errors in deviations
NEARLY_RIGHT = 0.9  # of the answers, within the tolerances above: whatever stands out then is worth a look
TRIALS = 3  # of a fit without them, since a gross slip hides a smaller one
VAIN_TRIALS = 2  # after these, only a final fit makes another
TRIAL_GAIN = 0.9  # on the mean logarithm of the other answers' errors

# How far they reach
SHORT = 6  # levels: a typo in a rate shows for every sex, class or frequency that shares the rate
CLUSTER_SITES, CLUSTER_CELLS = 3, 12  # a larger cluster is a regime, and left to the families
SPREAD = 6  # answers along each amount, both ends included
SPARE_ANSWERS = 3  # beyond a line's coefficients, before it counts as shown
LINE_FITS = 0.25  # tolerances beyond rounding

# Tables
TABLE_SHARE = 2 / 3  # of the rows have the next value of one input beside them: each line of a table has three or more
ARITHMETIC = 1e-12  # relative: an unrounded answer counts as given exactly
MOST_STATED = 20  # odd answers of one output in `explain`
