"""What steers the survey's findings, and its scans for jumps, kinks and generations."""

# Moves that change nothing
CONFIRMATIONS = 4  # pairs that agree; a later pair can still refute them
ARITHMETIC = 1e-11  # relative: what the order of a calculator's own operations may change
LEAST_PLATEAU = 10  # answers with one value; the survey's own pairs give fewer
EXTREME_PLATEAU, INNER_PLATEAU = 0.01, 0.15  # of the answers: 0, floors and caps are likely regimes, others not

# Jumps
SECTIONS = 4  # of an input's range at the start, followed in pairs
LEAST_SECTION = 4  # levels; a shorter one cannot be halved twice
ROUNDING_NOISE = 1.5  # steps: the three answers of a chord are each off by half a step
PERSISTS = 0.45  # with each halving a curve's bend falls to a quarter, a kink's to about a half, a jump's not at all
SHOWN_BY_HALVES = 0.4  # the bends of a curve's two halves add up to half of its own; less hides something
LEAST_JUMP = 2  # times the noise
MAX_JUMPS = 16  # more are a table or a rounding, and would use up the calls

# Kinks
LEAST_STRETCH = 40  # a straight stretch spans more than this part of the range; any curve has shorter ones
LEAST_TURN = 20  # times the noise, over the shorter of the two stretches

# Generations
SWITCH_TRIES = 3  # pairs of neighbours; one in five may straddle a change
MAX_SWITCHES = 12  # more are a table

# Rounding
MONEY_STEPS = (1000.0, 100.0, 50.0, 10.0, 5.0, 1.0, 0.5, 0.25, 0.1, 0.05, 0.01, 0.001, 0.0001)
ON_GRID = 1e-5  # steps
LEAST_FOR_GRAIN = 24  # different answers; each is an even number of cents with a chance of a half
