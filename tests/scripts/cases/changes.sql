== identity, defaults and computed columns
CREATE TABLE t (id int IDENTITY(10, 5) PRIMARY KEY, n int DEFAULT 7, twice AS n * 2,
    at datetime NOT NULL CONSTRAINT made DEFAULT GETDATE())
INSERT t DEFAULT VALUES
INSERT t (n) VALUES (1), (DEFAULT)
INSERT t (n) SELECT value FROM GENERATE_SERIES(2, 3) ORDER BY value DESC
SELECT id, n, twice FROM t ORDER BY id SELECT SCOPE_IDENTITY(), MAX(at) FROM t
=> 10, 7, 14; 15, 1, 2; 20, 7, 14; 25, 3, 6; 30, 2, 4 | 30, 2024-02-29 13:05:00.000
INSERT t (id) VALUES (1)
=> Msg 544
UPDATE t SET id = 1
=> Msg 8102
UPDATE t SET twice = 1
=> Msg 271
SET IDENTITY_INSERT t ON INSERT t (id) VALUES (100) SET IDENTITY_INSERT t OFF
INSERT t (n) OUTPUT inserted.id, inserted.twice VALUES (4)
UPDATE t SET n += 1 OUTPUT deleted.twice, inserted.twice WHERE id = 15
TRUNCATE TABLE t INSERT t (n) VALUES (0) SELECT id FROM t
=> 105, 8 | 2, 4 | 10

== a failed statement changes nothing
CREATE TABLE t (id int PRIMARY KEY, code varchar(3) UNIQUE, n int NOT NULL CHECK (n > 0))
INSERT t VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 3)
=> ok
PRINT 1
INSERT t VALUES (4, 'd', 1), (5, 'A ', 1)
=> Msg 2627, line 2
INSERT t VALUES (4, 'd', 1), (5, 'e', 0)
=> Msg 547
INSERT t VALUES (4, 'long', 1)
=> Msg 2628
UPDATE t SET n = n - 1
=> Msg 547
UPDATE t SET n = NULLIF(n, 3)
=> Msg 515
UPDATE t SET code = 'z' WHERE id > 1
=> Msg 2627
UPDATE t SET id = 3 WHERE id = 1
=> Msg 2627
DELETE t WHERE 1 / (id - 3) = 0
=> Msg 8134
UPDATE t SET id = id + 1, n = id SELECT @@ROWCOUNT SELECT * FROM t ORDER BY id
=> 3 | 2, a, 1; 3, b, 2; 4, c, 3

== with FROM, TOP, views and common tables
SELECT * INTO t FROM (VALUES (1, 'a'), (1, 'b'), (2, 'c'), (3, 'd')) v(k, s)
SELECT * INTO u FROM (VALUES (2, 'x'), (2, 'x'), (9, 'y')) v(k, s)
UPDATE a SET a.s = u.s FROM u LEFT JOIN t a ON a.k = u.k SELECT @@ROWCOUNT;
WITH d AS (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY s) AS n FROM t) DELETE d WHERE n > 1
SELECT * FROM t ORDER BY k
DELETE TOP (1) u WHERE k = 2 DELETE t FROM t JOIN u ON u.k = t.k SELECT k FROM t ORDER BY k
=> 1 | 1, a; 2, x; 3, d | 1; 3
CREATE VIEW v AS SELECT k AS id, s, k * 2 AS twice FROM t WHERE k > 1
GO
UPDATE v SET id = twice SELECT k FROM t ORDER BY k
=> 1; 6
UPDATE v SET twice = 1
=> Msg 4406
WITH g AS (SELECT k FROM t GROUP BY k) DELETE g
=> Msg 4403

== merge
CREATE TABLE t (id int PRIMARY KEY, n int, seq int IDENTITY)
INSERT t VALUES (1, 1), (2, 2), (3, 3), (4, 4)
DECLARE @log TABLE (verb nvarchar(10), old int, new int)
MERGE t USING (VALUES (2, 20), (3, 0), (5, 50)) s(id, n) ON t.id = s.id
WHEN MATCHED AND s.n = 0 THEN DELETE
WHEN MATCHED THEN UPDATE SET n = t.n + s.n
WHEN NOT MATCHED THEN INSERT VALUES (id, n)
WHEN NOT MATCHED BY SOURCE AND id = 1 THEN DELETE
OUTPUT $action, deleted.n, inserted.n INTO @log;
SELECT * FROM t ORDER BY id SELECT * FROM @log ORDER BY 1, 2
=> 2, 22, 2; 4, 4, 4; 5, 50, 5 | DELETE, 1, NULL; DELETE, 3, NULL; INSERT, NULL, 50; UPDATE, 2, 22
MERGE t USING (VALUES (2), (2)) s(id) ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = 0;
=> Msg 8672
MERGE t USING t s ON t.id = s.id WHEN MATCHED THEN DELETE
=> Msg 10713

== foreign keys
CREATE TABLE p (id int PRIMARY KEY, boss int REFERENCES p)
CREATE TABLE c (p int REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE)
CREATE TABLE d (p int, CONSTRAINT d_p FOREIGN KEY (p) REFERENCES p ON DELETE SET NULL)
INSERT p VALUES (1, NULL), (2, 1), (3, 3), (4, NULL) INSERT c VALUES (2), (4), (NULL) INSERT d VALUES (2)
=> ok
INSERT c VALUES (9)
=> Msg 547
INSERT c SELECT id + 1 FROM p
=> Msg 547
UPDATE d SET p = 9
=> Msg 547
DELETE p WHERE id = 1
=> Msg 547
UPDATE p SET id = 20 WHERE id = 2
=> Msg 547
DROP TABLE p
=> Msg 3726
TRUNCATE TABLE p
=> Msg 4712
UPDATE p SET id = 40 WHERE id = 4 DELETE p WHERE id = 2
SELECT p FROM c ORDER BY p SELECT p FROM d
=> NULL; 40 | NULL
ALTER TABLE d NOCHECK CONSTRAINT ALL INSERT d VALUES (9)
=> ok
ALTER TABLE d WITH CHECK CHECK CONSTRAINT d_p
=> Msg 547

== alter table
CREATE TABLE t (a int NOT NULL, b varchar(2), c int, INDEX by_c (c))
INSERT t VALUES (1, '10', 5), (2, '9', 6)
ALTER TABLE t ADD d int DEFAULT 1, e int NOT NULL CONSTRAINT df DEFAULT 2, f AS a + c, g int IDENTITY
ALTER TABLE t ALTER COLUMN b int
ALTER TABLE t ADD CONSTRAINT pk PRIMARY KEY (a)
SELECT * FROM t ORDER BY b
ALTER TABLE t DROP COLUMN b ALTER TABLE t DROP CONSTRAINT pk INSERT t (a, c) VALUES (1, 6)
SELECT * FROM t WHERE c = 6 ORDER BY g
=> 2, 9, 6, NULL, 2, 8, 2; 1, 10, 5, NULL, 2, 6, 1 | 2, 6, NULL, 2, 8, 2; 1, 6, 1, 2, 7, 3
ALTER TABLE t DROP COLUMN e
=> Msg 5074
ALTER TABLE t ADD CHECK (a > 1)
=> Msg 547
ALTER TABLE t ADD h int NOT NULL
=> Msg 515

== transactions
CREATE TABLE t (a int) CREATE TABLE #t (a int) DECLARE @t TABLE (a int)
BEGIN TRAN INSERT t VALUES (1) SAVE TRAN s INSERT t VALUES (2) ROLLBACK TRAN s COMMIT
BEGIN TRAN INSERT #t VALUES (1) INSERT @t VALUES (1) DROP TABLE t SELECT @@TRANCOUNT ROLLBACK
SELECT * FROM t SELECT * FROM #t SELECT * FROM @t
=> 1 | 1 | no rows | 1
COMMIT
=> Msg 3902

== databases, schemas and the catalog
CREATE DATABASE shop
GO
USE shop
GO
CREATE SCHEMA sales
GO
CREATE TABLE sales.t (id int PRIMARY KEY, name nvarchar(20) DEFAULT 'x') INSERT sales.t (id) VALUES (1)
GO
CREATE VIEW sales.v AS SELECT id FROM t
GO
USE master
SELECT sales.v.id, OBJECT_NAME(OBJECT_ID('shop.sales.t', 'U')), OBJECT_ID('sales.t') FROM shop.sales.v
=> Changed database context to 'shop'. | Changed database context to 'master'. | 1, t, NULL
SELECT TABLE_NAME, COLUMN_NAME, DATA_TYPE, IS_NULLABLE, COLUMN_DEFAULT
FROM shop.INFORMATION_SCHEMA.COLUMNS ORDER BY 1, ORDINAL_POSITION
SELECT SCHEMA_NAME(schema_id), type FROM shop.sys.objects ORDER BY 2
=> t, id, int, NO, NULL; t, name, nvarchar, YES, ('x'); v, id, int, NO, NULL | sales, D; sales, PK; sales, U; sales, V
SELECT 1 AS a INTO other.x
=> Msg 2760
DROP DATABASE shop SELECT DB_ID('shop'), DB_NAME() SELECT name FROM sys.databases ORDER BY 1
=> NULL, master | master; tempdb

== uniqueidentifier, chance and collations
CREATE TABLE t (id uniqueidentifier PRIMARY KEY DEFAULT NEWID(), n int, s varchar(9) COLLATE DATABASE_DEFAULT)
INSERT t VALUES ('ffffffff-0000-0000-0000-000000000001', 1, 'a'), ('00000000-0000-0000-0000-000000000002', 2, 'B')
SELECT id, CAST(id AS binary(4)), CONCAT(id, '') FROM t WHERE id < '00000000-0000-0000-0000-000000000002'
=> FFFFFFFF-0000-0000-0000-000000000001, 0xFFFFFFFF, FFFFFFFF-0000-0000-0000-000000000001
SELECT CAST(id AS varchar(30)) FROM t
=> Msg 8170
SELECT id + 'a' FROM t
=> Msg 402
INSERT t (n, s) SELECT value, 'A' FROM GENERATE_SERIES(3, 500)
SELECT COUNT(DISTINCT id), COUNT(DISTINCT RAND()), MAX(IIF(RAND() = RAND(), 1, 0)) FROM t
SELECT COUNT(DISTINCT ABS(CHECKSUM(NEWID())) % 3) FROM t
SELECT COUNT(*) FROM (SELECT TOP 5 n FROM t ORDER BY NEWID()) x
=> 500, 1, 0 | 3 | 5
SELECT n FROM t WHERE s = 'a ' COLLATE Latin1_General_CS_AS OR s COLLATE Latin1_General_BIN IN ('b', NULL)
SELECT s FROM t WHERE n < 4 ORDER BY s COLLATE Latin1_General_BIN2
SELECT s FROM t WHERE n < 4 ORDER BY s COLLATE Latin1_General_CS_AS
SELECT IIF(N'é' = 'E' COLLATE Latin1_General_CI_AI, 1, 0)
=> 1 | A; B; a | a; A; B | 1
SELECT s FROM t WHERE n < 4 AND s LIKE '[A-B]%' COLLATE Latin1_General_BIN ORDER BY n
SELECT s FROM t WHERE n < 4 AND s COLLATE Latin1_General_CS_AS LIKE '[A-B]' AND s LIKE '_' ORDER BY n
SELECT n FROM t WHERE s COLLATE Latin1_General_CS_AS LIKE 'a%' AND N'Café' COLLATE Latin1_General_CI_AI LIKE '%FE'
=> B; A | B; A | 1
SELECT COUNT(DISTINCT s COLLATE Latin1_General_BIN), COUNT(DISTINCT s) FROM t WHERE n < 4
=> 3, 2
SELECT LTRIM(s COLLATE Latin1_General_BIN, 'a') FROM t
=> Msg 40514

== what cannot change an answer
ALTER DATABASE CURRENT SET RECOVERY SIMPLE ALTER DATABASE master ADD FILEGROUP old
ALTER DATABASE master ADD FILE (NAME = a, FILENAME = 'C:\a.ndf') TO FILEGROUP old
CREATE TABLE #t (a int PRIMARY KEY WITH (FILLFACTOR = 80) REFERENCES missing (a)) ON old
ALTER TABLE #t ADD FOREIGN KEY (a) REFERENCES missing (a)
INSERT #t WITH (TABLOCK) VALUES (1) ALTER INDEX ALL ON #t REBUILD UPDATE STATISTICS #t WITH FULLSCAN
SELECT a FROM #t (NOLOCK)
=> 1
UPDATE STATISTICS missing
=> Msg 2706
ALTER DATABASE master SET ANSI_NULLS OFF
=> Msg 40514
