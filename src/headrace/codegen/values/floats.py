"""Rounding floats to decimal places, exactly."""

from __future__ import annotations

import math

from headrace.jit import Bool, Float, Int, system
from headrace.types.numbers import power_of_ten

LAST_EXACT_POWER = 22  # Of ten, in a float.
LARGEST_SCALED = 2**51  # Up to here a float holds every half.


def is_finite(number: Float) -> Bool:
    return abs(number) < math.inf


def scaled_to_whole(number: Float, places: int, truncates: bool) -> tuple[Int, Bool]:
    """`number` times a power of ten, with halves going away from zero, and whether that fits."""
    fn, unit = number.fn, number.fn.float(float(power_of_ten(places)))
    scaled = abs(number) * unit
    fits = scaled < float(LARGEST_SCALED)
    shifted = fits.select(scaled, fn.float(0.0))
    whole = fn.counter(shifted.to_int())
    fraction, edge = shifted - whole.value.to_float(), 0.0 if truncates else 0.5
    if not truncates:
        whole.value += (fraction >= edge).unsigned()
    if places:
        # Only a product that was rounded up onto the edge can be on the wrong side of it.
        with fn.when(fraction == edge):
            whole.value -= (system.mathematical("fma", abs(number), unit, -scaled) < 0.0).unsigned()
    return (number < 0.0).select(-whole.value, whole.value), fits
