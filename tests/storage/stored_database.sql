-- Makes the database in versions/, with one of everything that a folder keeps.
EXEC sp_configure 'cost threshold for parallelism', 17
RECONFIGURE
ALTER DATABASE SCOPED CONFIGURATION SET MAXDOP = 1
CREATE PARTITION FUNCTION halves (int) AS RANGE RIGHT FOR VALUES (100)
CREATE PARTITION SCHEME by_half AS PARTITION halves ALL TO ([PRIMARY])
CREATE DATABASE shop
GO
USE shop
GO
CREATE SCHEMA sales
GO
CREATE TABLE sales.kind (code char(2) PRIMARY KEY, tag varbinary(4), id uniqueidentifier, share float)
INSERT sales.kind VALUES ('a', 0x00FF, '6F9619FF-8B86-D011-B42D-00C04FC964FF', 0.1), ('b', NULL, NULL, -1e300)
CREATE TABLE sales.item (
    id int IDENTITY(1, 1) PRIMARY KEY,
    code char(2) NOT NULL DEFAULT 'a' REFERENCES sales.kind ON DELETE CASCADE,
    name nvarchar(40) CONSTRAINT named CHECK (name <> ''),
    price decimal(38, 2),
    weight real,
    sold datetime2(3),
    twice AS id * 2,
    INDEX by_name (name DESC) INCLUDE (price)
) ON by_half (id)
INSERT sales.item (code, name, price, weight, sold)
SELECT IIF(value % 2 = 0, 'a', 'b'), IIF(value % 7 = 0, NULL, CONCAT(N'Ærlig item number ', value)),
       value * 10000000000000000000000.25, value / 4.0, DATEADD(day, value, '2024-01-01T01:02:03.456')
FROM GENERATE_SERIES(1, 200) ORDER BY value
INSERT sales.item (name) VALUES ('in the tail')
GO
CREATE VIEW sales.latest AS SELECT TOP (2) id, name, twice FROM item ORDER BY id DESC
GO
CREATE FUNCTION sales.doubled (@n int) RETURNS int AS BEGIN RETURN @n * 2 END
GO
CREATE FUNCTION sales.of_kind (@code char(2)) RETURNS TABLE AS RETURN SELECT id FROM item WHERE code = @code
GO
CREATE PROCEDURE sales.add_item @name nvarchar(40) AS INSERT item (name) VALUES (@name)
