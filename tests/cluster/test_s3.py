"""Objects of an S3 server on loopback, read by one machine and by a cluster."""

import io

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clusters import rows_read
from modes import PARALLEL, open_session
from moto.server import ThreadedMotoServer

import headrace
from benchmarks.cluster.nodes import started_cluster


def parquet(numbers):
    pq.write_table(pa.table({"n": numbers}), content := io.BytesIO(), row_group_size=10)
    return content.getvalue()


OBJECTS = {
    "sales/year=2023/a.parquet": parquet(range(100)),
    "sales/year=2024/b c+é.parquet": parquet(range(100, 200)),
    "sales/year=2024/.hidden.parquet": b"not Parquet",
    "sales/_temporary/c.parquet": b"not Parquet",
    "sales/_SUCCESS": b"",
    "odd[1].parquet": parquet([7]),
    "names.csv": "n;name\r\n1;Zoë\r\n2;Al\r\n".encode(),
    "wide.csv": "n,name\n1,Zoë\n".encode("utf-16"),
    "cut.parquet": parquet(range(100))[:-20],
    "empty.csv": b"",
    "delta/_delta_log/0.json": b"{}",
    "delta/a.parquet": parquet([1]),
}


@pytest.fixture(scope="module", autouse=True)
def store():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "testing")
        client = boto3.client("s3")
        client.create_bucket(Bucket="lake")
        for key, content in OBJECTS.items():
            client.put_object(Bucket="lake", Key=key, Body=content)
        yield client
    server.stop()


@pytest.mark.parametrize(
    ("path", "columns", "row"),
    [
        ("sales/year=2023/a.parquet", "SUM(n)", (4950,)),
        ("sales", "SUM(n), MAX(year)", (19900, 2024)),
        ("sales/", "SUM(n)", (19900,)),
        ("sales/year=*/*.parquet", "SUM(n)", (19900,)),
        ("sales/**/a.parquet", "SUM(n)", (4950,)),
        ("odd[1].parquet", "SUM(n)", (7,)),
        ("names.csv", "SUM(n), MAX(name)", (3, "Zoë")),
    ],
)
def test_reading(path, columns, row):
    query = f"SELECT {columns} FROM OPENROWSET(BULK N's3://lake/{path}') AS t"
    assert headrace.connect().execute(query).fetchall() == [row]


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("s3://lake/gone.parquet", "No file to read matches 's3://lake/gone.parquet'"),
        ("s3://lake/sales/*.parquet", "No file to read matches"),
        ("s3://pond/a.parquet", "s3://pond/a.parquet"),
        ("s3://lake/cut.parquet", "Cannot read the file 's3://lake/cut.parquet'"),
        ("s3://lake/wide.csv", "Line 1 is not UTF-8"),
        ("s3://lake/empty.csv", "It is empty"),
        ("s3://lake/delta", "Delta table"),
        ("s3://lake?endpoint_override=127.0.0.1:1/a.csv", "name of a bucket"),
        ("s3://", "name of a bucket"),
    ],
)
def test_refusals(url, complaint):
    with pytest.raises(headrace.Error, match=complaint):
        headrace.connect().execute(f"SELECT * FROM '{url}'")


def test_a_rewritten_object_is_read_again_and_a_failed_export_changes_nothing():
    connection, url = headrace.connect(), "s3://lake/out/t.csv"
    for number in (1, 2):
        connection.execute(f"SELECT {number} AS n INTO '{url}'")
        assert connection.execute(f"SELECT n FROM '{url}'").fetchall() == [(number,)]
    failing = f"SELECT 1 / (500000 - value) AS n INTO '{url}' FROM GENERATE_SERIES(1, 500000)"
    with pytest.raises(headrace.DataError):
        connection.execute(failing)
    assert connection.execute(f"SELECT n FROM '{url}'").fetchall() == [(2,)]


def test_nodes_read_objects_themselves():
    with started_cluster([1, 1]) as cluster:
        connection, session = open_session(2, cluster=cluster.address)
        query = f"""SELECT name, SUM(s.n) FROM 's3://lake/sales' s JOIN 's3://lake/names.csv' t
ON t.n = s.year - 2022 GROUP BY name ORDER BY name OPTION ({PARALLEL})"""
        assert connection.execute(query).fetchall() == [("Al", 14950), ("Zoë", 4950)]
        assert min(rows_read(session)[node] for node in (1, 2)) >= 100
