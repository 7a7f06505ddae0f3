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

# Regimes
LEAST_SMOOTH = 20  # fewer answers outside the formulas are taken for formulas not yet found
MOST_MISPLACED = 0.25  # common values that rules misplace more often are grades, and no regimes
SMOOTH_FITS = 0.25  # tolerances within which the smooth part counts as right in a formula's place
WITNESSES = 3  # answers before an arrangement of the regimes' values counts as seen
