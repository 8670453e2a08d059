"""The numbers that the alert method was tuned to, each with its reason.

docs/benchmarks.md shows what they earn. Run `make bench-alerts` after changing one.
"""

from monitor.units import DAY, HOUR, MINUTE

# What a baseline is fitted to

FITTED_FROM = 28 * DAY  # four of each weekday
MIN_TRIALS = 100  # fewer leave the share unknown by more than 0.1
# A fall that has yet to fire must not become its own standard. So the newest day is left out, unless that
# leaves less than this share of the trials; and so are the newest days of a stream that has whole weeks left.
LEAST_KEPT = 0.75
HELD_OUT, KEPT_WHOLE = 6 * DAY, 21 * DAY
# A recovered incident counts as at most so many standard deviations of the stream's usual swing. Left out
# whole, each page would raise the baseline and narrow the swing, and so bring on the next.
INCIDENT_SWING = 2.0

# A stream is fitted every minute at first, and at each of these steps once it has the age beside it.
FIT_STEPS = ((15 * MINUTE, 15 * MINUTE), (HOUR, 2 * HOUR), (3 * HOUR, 12 * HOUR), (6 * HOUR, 2 * DAY))
# A slow stream changes little, so its first age is this many times as long as it needs for MIN_TRIALS.
SLOW_START = 4
# A baseline that is under a week old is wrong if it lies within so many standard deviations of the stretches
# of its own length that came later. It takes a few of those to tell.
USUAL_STRETCH, LATER_STRETCHES = 2.0, 4
CLEAR_SLIDE = 2.5  # standard deviations, on each of the two levels, since every fit is another chance

# Late labels. Each doubt counts for the model until a rule fires, and against it until the rule recovers.

LAG_DOUBT = 0.1  # of the correction for labels that lag, in log-odds: cohorts differ from the fitted pace
PACE_DOUBT = 0.015  # of the reports yet to come: the error of interpolating between age bins
SCATTER_DOUBT = 3.0  # standard deviations of the pace, as earlier cohorts showed it
USEFUL_DOUBT = 0.05  # halves a cohort's worth, or the doubt about young ones would hide a fall in older ones
COVERAGE_LABELS = 25  # to measure how often a side is labelled; an outage then skews no more than so many
# Where fewer of the unflagged cases' labels are true negatives, those labels are complaints and not reviews.
REVIEWED_SHARE = 0.2
SOURCES_APART = 50  # times the gap between two sources' latest labels: younger cohorts have no clear age
PAST_BASELINE = 3 * DAY  # cohorts older than a baseline's end by more would be judged by what came after them
PACE_FITS = 12  # the pace is fitted again once the stream is older by this part of its age, or by a day

# Seasons

# Hours of the day, days of the week, and parts of each weekday: a period and its step, in hours.
CYCLES = ((24, 1), (168, 24), (168, 4))
MOST_SEASONAL = 8  # no hour has less than one in so many of the level's successes, or of its failures

# A young baseline

LEARNING = 2 * DAY  # until each hour has been seen twice, a daily swing looks like a fall
YOUNG_CORRELATION = 0.011  # between trials, times the share: assumed while learning, so that no swing pages
# In log-odds, how much worse a time of the week may be that has not been seen yet. It is the range of the
# daily swing, within these bounds, since traffic that is the same all day differs little at weekends.
UNSEEN_ROOM = (0.35, 0.6)

# Noise

BURST = 3.0  # standard deviations by which a lone minute must stand out to be trimmed
LEAST_BURST = 4  # successes; a sparse stream has lone minutes with a few trials all the time
LEAST_STRETCHES = 5  # of one length, to measure their variance
# The variance of swings falls with this power of a stretch's length, at the fastest. Independent hours give
# 1 and a lasting shift 0. It stands in where a few stretches agree by luck, or are too few to measure.
SWING_DECAY = 0.5

# Firing

PAGE_LEVEL = 9.8  # the LLR that a steady stream passes less than once in 30 days
# A longer look-back has fewer chances to page falsely, so its variance is weighed less. These are weights by
# length, for binomial chance and for swings. Swings give the fewest chances, as they take hours to change.
CHANCE_WEIGHTS = {32 * MINUTE: 1.05, 4 * HOUR: 0.8}
SWING_WEIGHTS = {32 * MINUTE: 0.95, DAY: 0.58, 7 * DAY: 0.35}
OPEN_MINUTE_SURCHARGE = 7.0  # on the LLR, so that testing within a minute adds next to nothing to the budget
LIMIT_WEIGHT = 1.5  # the budget is spent against the expected share, so the limit needs a lower LLR
MOST_LLR_A_TRIAL = 1.5  # real mistakes come in runs, so a handful proves little even against a share of 0.99

# Recovering

RECOVERY_LEVEL = 7.0  # odds of about 1,000 to 1
USUAL_DAY = 1.5  # standard deviations of a day's swing by which a recovered share may miss its limit
CLOSE_TO_LIMIT = 1 / 6  # standard deviations of a trial; a nearer incident needs more proof, or it would flap
