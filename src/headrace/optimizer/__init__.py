"""Turns a bound query into a physical plan.

| Pass        | What it does                                                          |
|-------------|-----------------------------------------------------------------------|
| `normalize` | Simplifies expressions and removes renamings.                         |
| `unnest`    | Replaces subqueries and lateral joins with ordinary joins.            |
| `expand`    | Rewrites DISTINCT aggregates and WITH TIES.                           |
| `pushdown`  | Moves and infers predicates; makes outer joins inner.                 |
| `planner`   | Orders joins, and picks indexes and algorithms, for a serial plan.    |
| `bitmaps`   | Has joins filter the scans of their probe sides.                      |
| `transfers` | With `distribution` and `stages`, spreads the plan over a cluster.    |
| `exchanges` | Makes the plan parallel where that is cheaper.                        |
"""

from headrace.optimizer.pipeline import PlanSettings, optimize
from headrace.optimizer.properties import never_null

__all__ = ["PlanSettings", "never_null", "optimize"]
