-- The Star Schema Benchmark's tables, made from TPC-H's in DuckDB, at the sizes of its specification.
-- Amounts are in cents. Those that are summed are bigint, as T-SQL's SUM of int is an int.
CREATE SCHEMA star;
CREATE MACRO city(nation, number) AS rpad(nation, 9, ' ') || (hash(number) % 10);
CREATE MACRO datekey(day) AS CAST(strftime(day, '%Y%m%d') AS int);
CREATE MACRO cents(amount) AS CAST(amount * 100 AS bigint);
SET VARIABLE suppliers = (SELECT count(*) // 5 FROM supplier);
SET VARIABLE customers = (SELECT count(*) // 5 FROM customer);
SET VARIABLE parts = (
    SELECT least(count(*), 200000 * floor(1 + log2(greatest(count(*) / 200000, 1))))::int FROM part
);

CREATE VIEW star.dates AS
SELECT datekey(day) d_datekey, strftime(day, '%B %-d, %Y') d_date, dayname(day) d_dayofweek,
       monthname(day) d_month, year(day)::int d_year, (year(day) * 100 + month(day))::int d_yearmonthnum,
       strftime(day, '%b%Y') d_yearmonth, (dayofyear(day) // 7 + 1)::int d_weeknuminyear
FROM range(DATE '1992-01-01', DATE '1999-01-01', INTERVAL 1 DAY) AS days(day);

CREATE VIEW star.customer AS
SELECT c_custkey::int c_custkey, c_name, c_address, city(n_name, c_custkey) c_city, n_name c_nation,
       r_name c_region, c_phone, c_mktsegment
FROM main.customer JOIN nation ON c_nationkey = n_nationkey JOIN region ON n_regionkey = r_regionkey
WHERE c_custkey <= getvariable('customers') ORDER BY 1;

CREATE VIEW star.supplier AS
SELECT s_suppkey::int s_suppkey, s_name, s_address, city(n_name, s_suppkey) s_city, n_name s_nation,
       r_name s_region, s_phone
FROM main.supplier JOIN nation ON s_nationkey = n_nationkey JOIN region ON n_regionkey = r_regionkey
WHERE s_suppkey <= getvariable('suppliers') ORDER BY 1;

CREATE VIEW star.part AS
SELECT p_partkey::int p_partkey, p_name, 'MFGR#' || p_brand[7] p_mfgr, 'MFGR#' || p_brand[7:8] p_category,
       'MFGR#' || p_brand[7:8] || (hash(p_partkey) % 40 + 1) p_brand1, p_type, p_size, p_container
FROM main.part WHERE p_partkey <= getvariable('parts');

CREATE VIEW star.lineorder AS
SELECT l_orderkey lo_orderkey, l_linenumber lo_linenumber,
       (o_custkey % getvariable('customers') + 1)::int lo_custkey,
       (l_partkey % getvariable('parts') + 1)::int lo_partkey,
       (l_suppkey % getvariable('suppliers') + 1)::int lo_suppkey,
       datekey(o_orderdate) lo_orderdate, o_orderpriority lo_orderpriority,
       l_quantity::int lo_quantity, cents(l_extendedprice) lo_extendedprice,
       cents(o_totalprice) lo_ordtotalprice, cents(l_discount)::int lo_discount,
       cents(l_extendedprice * (1 - l_discount)) lo_revenue,
       cents(l_extendedprice * 0.6 / l_quantity) lo_supplycost, cents(l_tax)::int lo_tax,
       datekey(l_commitdate) lo_commitdate, l_shipmode lo_shipmode
FROM lineitem JOIN orders ON l_orderkey = o_orderkey ORDER BY 1, 2;
