"""Pictures of plans, Headrace's and SQL Server's, and what they say about a query's speed."""

from headrace.viewer.findings import Finding
from headrace.viewer.own_plans import Run
from headrace.viewer.pages import render
from headrace.viewer.query_plan import QueryPlan, plan_of_runs, plan_of_xml

__all__ = ["Finding", "QueryPlan", "Run", "plan_of_runs", "plan_of_xml", "render"]
