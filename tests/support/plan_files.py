"""Saved plans: small ones written here, and SQL Server's own where they are at hand."""

import os
from pathlib import Path

CONFORMANCE = os.environ.get("HEADRACE_CONFORMANCE")
REAL_PLANS = sorted(Path(CONFORMANCE, "showplan/plans").glob("*.sqlplan")) if CONFORMANCE else []


def operator(name, *inputs, rows=(), logical=None, estimate=1, inside="", **counters):
    """`rows` are those of threads 1, 2 and so on, and `counters` more attributes of each."""
    more = " ".join(f'{attribute}="{value}"' for attribute, value in counters.items())
    threads = "".join(
        f'<RunTimeCountersPerThread Thread="{number}" ActualRows="{count}" {more}/>'
        for number, count in enumerate(rows, start=1)
    )
    return (
        f'<RelOp PhysicalOp="{name}" LogicalOp="{logical or name}" EstimateRows="{estimate}">'
        f"<OutputList/><RunTimeInformation>{threads}</RunTimeInformation>"
        f"<Generic>{inside}{''.join(inputs)}</Generic></RelOp>"
    )


def statement(text, root, attributes=""):
    plan = f"<QueryPlan {attributes}>{root}</QueryPlan>"
    return f'<StmtSimple StatementText="{text}">{plan}</StmtSimple>'


def document(*statements):
    return (
        '<?xml version="1.0" encoding="utf-16"?>\r\n'
        '<ShowPlanXML xmlns="http://schemas.microsoft.com/sqlserver/2004/07/showplan">'
        f"<BatchSequence><Batch><Statements>{''.join(statements)}</Statements></Batch>"
        "</BatchSequence></ShowPlanXML>"
    )
