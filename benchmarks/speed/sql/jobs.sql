-- group1: A group for every 30 rows, scattered
SELECT TOP (10) l_partkey, SUM(l_extendedprice) AS total, COUNT_BIG(*) AS lines
FROM lineitem GROUP BY l_partkey ORDER BY total DESC;

-- group2: Two keys, and a group for every 8 rows
SELECT TOP (10) l_partkey, l_suppkey, SUM(l_quantity) AS total, MAX(l_shipdate) AS latest
FROM lineitem GROUP BY l_partkey, l_suppkey ORDER BY total DESC;

-- group3: Nearly every row a group
SELECT TOP (10) l_partkey, l_shipdate, COUNT_BIG(*) AS lines, MIN(l_discount) AS least
FROM lineitem GROUP BY l_partkey, l_shipdate ORDER BY lines DESC, l_partkey;

-- group4: Long strings as keys
SELECT TOP (10) l_comment, COUNT_BIG(*) AS lines
FROM (SELECT RTRIM(l_comment) AS l_comment FROM lineitem) AS t GROUP BY l_comment ORDER BY lines DESC;

-- group5: Strings from dictionaries as keys
SELECT o_clerk, o_orderpriority, SUM(o_totalprice) AS total
FROM orders GROUP BY o_clerk, o_orderpriority ORDER BY o_clerk, o_orderpriority;

-- distinct1: Of a column
SELECT COUNT_BIG(DISTINCT l_extendedprice) AS prices FROM lineitem;

-- distinct2: Within groups, beside another aggregate
SELECT l_shipmode, COUNT_BIG(DISTINCT l_partkey) AS parts, SUM(l_quantity) AS total
FROM lineitem GROUP BY l_shipmode ORDER BY l_shipmode;

-- distinct3: Of several columns
SELECT COUNT_BIG(DISTINCT l_orderkey) AS orders, COUNT_BIG(DISTINCT l_suppkey) AS suppliers,
       COUNT_BIG(DISTINCT l_shipdate) AS days
FROM lineitem;

-- search1: For a word
SELECT COUNT_BIG(*) AS lines FROM lineitem WHERE l_comment LIKE '%platelets%';

-- search2: With a wildcard for one character
SELECT l_returnflag, COUNT_BIG(*) AS lines FROM lineitem
WHERE l_comment LIKE '%fin_l%dep%' GROUP BY l_returnflag ORDER BY l_returnflag;

-- search3: With functions
SELECT COUNT_BIG(*) AS orders, SUM(CAST(CHARINDEX('ideas', o_comment) AS bigint)) AS places
FROM orders WHERE CHARINDEX('ideas', o_comment) > 0 OR UPPER(LEFT(o_comment, 3)) = 'THE';

-- sort1: By numbers
SELECT l_extendedprice, l_orderkey, l_linenumber FROM lineitem
ORDER BY l_extendedprice DESC, l_orderkey, l_linenumber;

-- sort2: By a string
SELECT o_clerk, o_orderkey, o_totalprice, o_comment FROM orders ORDER BY o_clerk, o_orderkey;

-- window1: The best of each partition
SELECT COUNT_BIG(*) AS lines, SUM(l_extendedprice) AS total
FROM (
    SELECT l_extendedprice,
           ROW_NUMBER() OVER (PARTITION BY l_partkey ORDER BY l_extendedprice DESC) AS place
    FROM lineitem
) AS t WHERE place <= 3;

-- window2: Running and moving totals, and the row before
SELECT MAX(running) AS running, SUM(moving) AS moving, SUM(step) AS steps
FROM (
    SELECT SUM(o_totalprice) OVER (PARTITION BY o_custkey ORDER BY o_orderdate, o_orderkey) AS running,
           MAX(o_totalprice) OVER (PARTITION BY o_custkey ORDER BY o_orderdate, o_orderkey
                                   ROWS BETWEEN 3 PRECEDING AND CURRENT ROW) AS moving,
           o_totalprice - LAG(o_totalprice) OVER (PARTITION BY o_custkey
                                                  ORDER BY o_orderdate, o_orderkey) AS step
    FROM orders
) AS t;

-- window3: One partition
SELECT MAX(place) AS last, SUM(place) AS places
FROM (SELECT RANK() OVER (ORDER BY l_extendedprice) AS place FROM lineitem) AS t;

-- window4: Each row against its partition's total
SELECT COUNT_BIG(*) AS lines
FROM (SELECT l_quantity, SUM(l_quantity) OVER (PARTITION BY l_suppkey) AS total FROM lineitem) AS t
WHERE l_quantity * 400 > total;
