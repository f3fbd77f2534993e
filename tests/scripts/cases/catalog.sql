== the views of keys, indexes, defaults and formulas
CREATE TABLE p (id int IDENTITY(10, 5) CONSTRAINT pk PRIMARY KEY, a int CONSTRAINT d DEFAULT 7,
    b varchar(3), c AS a * 2)
CREATE INDEX ix ON p (b DESC) INCLUDE (a)
CREATE TABLE c (p int CONSTRAINT fk REFERENCES p ON DELETE SET NULL)
INSERT p (b) VALUES ('x'), ('y')
SELECT index_id, column_id, key_ordinal, is_descending_key, is_included_column
FROM sys.index_columns ORDER BY 1, 2
=> 1, 1, 1, 0, 0; 2, 2, 0, 0, 1; 2, 3, 1, 1, 0
SELECT name, seed_value, increment_value, last_value FROM sys.identity_columns
SELECT name, definition FROM sys.computed_columns
SELECT d.name, c.name, definition FROM sys.default_constraints d
JOIN sys.columns c ON c.default_object_id = d.object_id
SELECT name, unique_index_id FROM sys.key_constraints
SELECT CONSTRAINT_NAME, UNIQUE_CONSTRAINT_NAME, UPDATE_RULE, DELETE_RULE
FROM INFORMATION_SCHEMA.REFERENTIAL_CONSTRAINTS
=> id, 10, 5, 15 | c, (a * 2) | d, a, (7) | pk, 1 | fk, pk, NO ACTION, SET NULL

== what drivers ask
SET TRANSACTION ISOLATION LEVEL SNAPSHOT
SELECT transaction_isolation_level FROM sys.dm_exec_sessions WHERE session_id = @@SPID
SELECT SERVERPROPERTY('ProductMajorVersion'), COUNT(*) FROM sys.system_views WHERE name = 'tables'
=> 5 | 16, 1
SELECT TYPE_ID('INT'), TYPE_NAME(231), TYPE_NAME(1)
=> 56, nvarchar, NULL
SELECT SERVERPROPERTY('ProcessID')
=> Msg 40514
SELECT CAST(NULL AS datetimeoffset)
=> Msg 40514

== FMTONLY reads and changes nothing
CREATE TABLE t (n int) INSERT t VALUES (0)
SET FMTONLY ON INSERT t VALUES (1) DROP TABLE t SET FMTONLY OFF SELECT COUNT(*) FROM t
=> 1
INSERT BULK t (n int)
=> Msg 40514

== a catalog procedure tells of the database in its name
CREATE DATABASE shop CREATE TABLE shop.dbo.t (n int CONSTRAINT pk PRIMARY KEY)
EXEC shop..sp_pkeys t
=> shop, dbo, t, n, 1, pk
EXEC nowhere..sp_pkeys t
=> Msg 911
