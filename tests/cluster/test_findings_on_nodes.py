"""Nodes of different sizes have threads with different shares, which is no skew of the data."""

import pytest
from clusters import transfers
from modes import PARALLEL

NODE_CPUS = [1, 3]


@pytest.mark.parametrize(("key", "is_skewed"), [("lumpy", True), ("id", False)])
def test_skew_between_nodes(opened, tmp_path, key, is_skewed):
    connection, session = opened
    columns = "value AS id, IIF(value % 8 = 0, value, 7) AS lumpy"
    connection.execute(f"SELECT {columns} INTO '{tmp_path}/t.pq' FROM GENERATE_SERIES(1, 2000000)")
    window = f"ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY id)"
    numbered = f"SELECT {window} AS n FROM '{tmp_path}/t.pq'"
    plan = connection.execute(f"SELECT MAX(n) FROM ({numbered}) AS q OPTION ({PARALLEL})").plan
    assert "Repartition Hash" in transfers(session)
    assert session.last_query.profile.dop == 4
    skews = [each.evidence for each in plan.findings if each.kind == "skew"]
    assert bool(skews) == is_skewed
    if is_skewed:
        assert any(each.startswith("Cluster node") and "has lumpy = 7." in each for each in skews)
