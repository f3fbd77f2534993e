"""Runs the stages of a distributed plan on the nodes of a Ray cluster.

Only `link`, `members`, `dispatch` and `agent` import Ray, and only once a cluster is asked for.
"""

from headrace.cluster.joining import join_cluster
from headrace.cluster.profiles import whole_profile
from headrace.cluster.stages import RemoteWork, ShippedPlan

__all__ = ["RemoteWork", "ShippedPlan", "join_cluster", "whole_profile"]
