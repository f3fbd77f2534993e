"""Generated forms of the hot scalar functions.

A form computes what the function's Python definition does, or declines by giving None. What it
cannot do for some value, errors included, it leaves to that definition.
"""

from headrace.codegen.forms import (
    arithmetic,
    casts,
    dates,
    mathematics,
    partitions,
    searches,
    strings,
)
from headrace.codegen.forms.site import CallSite, Form

FORMS: dict[str, Form] = {
    **arithmetic.FORMS,
    **casts.FORMS,
    **dates.FORMS,
    **mathematics.FORMS,
    **partitions.FORMS,
    **searches.FORMS,
    **strings.FORMS,
}

__all__ = ["FORMS", "CallSite"]
