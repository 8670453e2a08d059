"""Everything that is counted has one integer key: series, kind, predicted class, true class and bin.

The layout is part of the state format. From the lowest bit up:

    score bin 8 | true class 10 | predicted class 10 | kind 3 | series 22 | digit's place 4 | kind 3

The kind's upper half stands apart so that keys of the first eight kinds, which every format has stored, stay
as they are. Only a sum of weights has a place.
"""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from monitor.events import Ints, Mask
from monitor.scores import BAND_COUNT, BAND_OF_BIN

_TRUTH_SHIFT, _PREDICTED_SHIFT, _KIND_SHIFT, _SERIES_SHIFT = 8, 18, 28, 31
_PLACE_SHIFT, _UPPER_KIND_SHIFT = 53, 57
_KINDS = 128  # so that a delta with the next mark is of no kind
EVIDENCE_ONLY = 1 << 60  # marks a delta that only the rules' evidence counts; it is never stored
_BIN_MASK, _CLASS_MASK, _KIND_MASK, _SERIES_MASK, _PLACE_MASK = 0xFF, 0x3FF, 0x7, 0x3FFFFF, 0xF
UNKNOWN_CLASS = _CLASS_MASK  # in history that a migration could not fill in; only alerts read that far back


class Kind(IntEnum):
    """What a key counts. There is room for 64, and a number once stored is never used for another kind."""

    OUTCOME = 0  # at the outcome's time; the next three are at the prediction's
    UNLABELLED = 1
    LABELLED = 2  # from the join, with the truth, and the label's age as its bin
    DUPLICATE = 3
    UNMATCHED_LABEL = 4  # at the label's time, with no series
    PREDICTION = 5  # history's sum of UNLABELLED and LABELLED, which a label therefore leaves alone
    WEIGHT = 6  # these two go with an outcome; see `weights`
    SQUARE = 7
    LOST = 8  # rejected or missed, when it was produced; with no series, and its cause as the true class
    TOO_LATE = 9  # an unmatched label whose id has a prediction; its bin says how far apart they are
    UNUSABLE = 10  # a prediction that was rejected for its class or score, at its own time; kept with LOST
    UNANSWERED = 11  # a counted prediction whose model gave no usable answer, at its own time
    LABELLED_TWICE = 12  # by two sources, at the last label's time; no series, and truth 1 if they differ

    # An outcome and its weights again, at the prediction's time: first if it has a label, then if silence
    # gives it a truth. Each differs from the outcome's own kind only in the upper half.
    COHORT, COHORT_WEIGHT, COHORT_SQUARE = 16, 22, 23
    IMPLIED, IMPLIED_WEIGHT, IMPLIED_SQUARE = 24, 30, 31

    # Predictions that a proxy has labelled, again at their own time: those with a true label, those without,
    # and the weights of the first. Their bin is a stratum; see `stratum`. Only estimates read them.
    JUDGED, JUDGED_UNLABELLED, JUDGED_WEIGHT = 32, 33, 38


WITH_OUTCOMES = (Kind.OUTCOME, Kind.WEIGHT, Kind.SQUARE)


class Verdict(IntEnum):
    """What a proxy says of a prediction."""

    NONE = 0
    AGREES = 1
    DISAGREES = 2
    CORRECTS = 3  # it disagrees, and names the true class


def pack(
    kind: Kind | Ints,
    series: Ints,
    predicted: Ints | int = 0,
    truth: Ints | int = 0,
    score_bin: Ints | int = 0,
) -> Ints:
    return (
        series << _SERIES_SHIFT
        | predicted << _PREDICTED_SHIFT
        | truth << _TRUTH_SHIFT
        | (score_bin | _kind_bits(kind))
    )


def _kind_bits(kind: Ints | int) -> Ints | int:
    return (kind & _KIND_MASK) << _KIND_SHIFT | kind >> 3 << _UPPER_KIND_SHIFT


def series(keys: Ints) -> Ints:
    return keys >> _SERIES_SHIFT & _SERIES_MASK


def kind(keys: Ints) -> Ints:
    return keys >> _KIND_SHIFT & _KIND_MASK | keys >> _UPPER_KIND_SHIFT << 3


def predicted(keys: Ints) -> Ints:
    return keys >> _PREDICTED_SHIFT & _CLASS_MASK


def truth(keys: Ints) -> Ints:
    return keys >> _TRUTH_SHIFT & _CLASS_MASK


def score_bin(keys: Ints) -> Ints:
    return keys & _BIN_MASK


def stratum(score_bin: Ints, predicted: Ints, proxy: Ints, truth: Ints | int = -1) -> Ints:
    """The bin that holds a band of scores and a `Verdict`. A class is negative where no label gives one."""
    cases = [proxy < 0, proxy == predicted, proxy == truth]
    said = np.select(cases, [Verdict.NONE, Verdict.AGREES, Verdict.CORRECTS], Verdict.DISAGREES)
    bins: Ints = BAND_OF_BIN[score_bin] + BAND_COUNT * said
    return bins


def band(keys: Ints) -> Ints:
    """Of keys whose bin is a band or a stratum."""
    return score_bin(keys) % BAND_COUNT


def verdict(keys: Ints) -> Ints:
    """Of the same keys."""
    return score_bin(keys) // BAND_COUNT


def without_verdict(keys: Ints) -> Ints:
    return without_bin(keys) | band(keys)


def place(keys: Ints) -> Ints:
    """From -8 to 7."""
    return (keys >> _PLACE_SHIFT & _PLACE_MASK ^ 8) - 8


def with_place(keys: Ints, place: Ints | int) -> Ints:
    return keys & ~(_PLACE_MASK << _PLACE_SHIFT) | (place & _PLACE_MASK) << _PLACE_SHIFT


def with_kind(keys: Ints, kind: Kind) -> Ints:
    return keys & ~_kind_bits(_KINDS - 1) | _kind_bits(kind)


def family(keys: Ints) -> Ints:
    """The first of the eight kinds that each key is among, such as COHORT for a cohort's weights."""
    return keys >> _UPPER_KIND_SHIFT << 3


def in_family(keys: Ints, first: Kind) -> Ints:
    return keys & (1 << _UPPER_KIND_SHIFT) - 1 | _kind_bits(first)


def is_weight(keys: Ints) -> Mask:
    return keys >> _KIND_SHIFT & _KIND_MASK >= Kind.WEIGHT


def of_kind(keys: Ints, *kinds: Kind) -> Mask:
    bits = keys & _kind_bits(_KINDS - 1)
    wanted: Mask = bits == _kind_bits(kinds[0])
    for other in kinds[1:]:
        wanted |= bits == _kind_bits(other)
    return wanted


def without_bin(keys: Ints) -> Ints:
    return keys & ~_BIN_MASK


def without_truth(keys: Ints) -> Ints:
    """And without the bin."""
    return keys >> _PREDICTED_SHIFT << _PREDICTED_SHIFT


def narrowed(keys: Ints) -> tuple[Ints, Callable[[Ints], Ints]]:
    """The keys in the same order but in fewer bits, so that they sort faster, and the way back."""
    high = keys >> _PLACE_SHIFT
    low = keys - (high << _PLACE_SHIFT)
    occurs, width = np.bincount(high) > 0, int(low.max()).bit_length()
    highs = np.flatnonzero(occurs) << _PLACE_SHIFT
    low |= (occurs.cumsum() - 1 << width)[high]
    return low, lambda narrow: highs[narrow >> width] | narrow & (1 << width) - 1


def is_wide(keys: Ints) -> bool:
    return int(keys.max(initial=0)) >> _PLACE_SHIFT > 0


def with_series(keys: Ints, mapping: Ints) -> Ints:
    """Move each key to the series that `mapping` gives for its own."""
    return mapping[series(keys)] << _SERIES_SHIFT | keys & ~(_SERIES_MASK << _SERIES_SHIFT)
