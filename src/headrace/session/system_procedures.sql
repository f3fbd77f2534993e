-- The procedures that drivers call to learn of types and tables.

CREATE PROCEDURE sp_datatype_info @data_type int = 0, @ODBCVer tinyint = 2 AS
SELECT * FROM sys.spt_datatype_info WHERE @data_type IN (0, DATA_TYPE)
ORDER BY DATA_TYPE, [PRECISION] DESC
GO

CREATE PROCEDURE sp_tablecollations @object nvarchar(4000) AS
SELECT column_id AS colid, name,
    -- As TDS spells the default collation, in which all text travels.
    IIF(collation_name IS NULL, NULL, 0x0904D00034) AS tds_collation, collation_name AS [collation]
FROM sys.columns WHERE object_id = OBJECT_ID(@object) ORDER BY column_id
GO

CREATE PROCEDURE sp_tables
    @table_name nvarchar(384) = NULL, @table_owner nvarchar(384) = NULL,
    @table_qualifier sysname = NULL, @table_type varchar(100) = NULL, @fUsePattern bit = 1 AS
SELECT TABLE_CATALOG AS TABLE_QUALIFIER, TABLE_SCHEMA AS TABLE_OWNER, TABLE_NAME,
    kind AS TABLE_TYPE, CAST(NULL AS varchar(254)) AS REMARKS
FROM INFORMATION_SCHEMA.TABLES
CROSS APPLY (SELECT IIF(TABLE_TYPE = 'VIEW', 'VIEW', 'TABLE') AS kind) AS k
WHERE (@table_name IS NULL OR TABLE_NAME = @table_name
        OR @fUsePattern = 1 AND TABLE_NAME LIKE @table_name)
    AND (@table_owner IS NULL OR TABLE_SCHEMA = @table_owner
        OR @fUsePattern = 1 AND TABLE_SCHEMA LIKE @table_owner)
    AND (@table_qualifier IS NULL OR TABLE_CATALOG = @table_qualifier)
    AND (@table_type IS NULL OR CHARINDEX(QUOTENAME(kind, ''''), @table_type) > 0)
ORDER BY 4, 1, 2, 3
GO

CREATE PROCEDURE sp_columns
    @table_name nvarchar(384) = NULL, @table_owner nvarchar(384) = NULL,
    @table_qualifier sysname = NULL, @column_name nvarchar(384) = NULL, @ODBCVer int = 2,
    @fUsePattern bit = 1, @NameScope int = 0 AS
SELECT TABLE_CATALOG AS TABLE_QUALIFIER, TABLE_SCHEMA AS TABLE_OWNER, TABLE_NAME, COLUMN_NAME,
    t.DATA_TYPE, t.TYPE_NAME,
    CASE WHEN s.max_length < 0 THEN 0 WHEN c.DATA_TYPE = 'uniqueidentifier' THEN t.[PRECISION]
        ELSE COALESCE(CHARACTER_MAXIMUM_LENGTH, NUMERIC_PRECISION, t.[PRECISION]) END AS [PRECISION],
    GREATEST(s.max_length, 0) AS LENGTH,
    CAST(COALESCE(NUMERIC_SCALE, DATETIME_PRECISION) AS smallint) AS SCALE,
    CAST(t.NUM_PREC_RADIX AS smallint) AS RADIX, CAST(s.is_nullable AS smallint) AS NULLABLE,
    CAST(NULL AS varchar(254)) AS REMARKS, CAST(COLUMN_DEFAULT AS nvarchar(4000)) AS COLUMN_DEF,
    t.SQL_DATA_TYPE, t.SQL_DATETIME_SUB,
    IIF(CHARACTER_MAXIMUM_LENGTH IS NULL, NULL, GREATEST(s.max_length, 0)) AS CHAR_OCTET_LENGTH,
    ORDINAL_POSITION, c.IS_NULLABLE, s.system_type_id AS SS_DATA_TYPE
FROM INFORMATION_SCHEMA.COLUMNS AS c
JOIN sys.spt_datatype_info AS t ON t.TYPE_NAME = c.DATA_TYPE
JOIN sys.columns AS s ON s.column_id = ORDINAL_POSITION
    AND s.object_id = OBJECT_ID(QUOTENAME(TABLE_SCHEMA) + '.' + QUOTENAME(TABLE_NAME))
WHERE (@table_name IS NULL OR TABLE_NAME = @table_name
        OR @fUsePattern = 1 AND TABLE_NAME LIKE @table_name)
    AND (@table_owner IS NULL OR TABLE_SCHEMA = @table_owner
        OR @fUsePattern = 1 AND TABLE_SCHEMA LIKE @table_owner)
    AND (@table_qualifier IS NULL OR TABLE_CATALOG = @table_qualifier)
    AND (@column_name IS NULL OR COLUMN_NAME = @column_name
        OR @fUsePattern = 1 AND COLUMN_NAME LIKE @column_name)
ORDER BY 1, 2, 3, ORDINAL_POSITION
GO

CREATE PROCEDURE sp_pkeys
    @table_name sysname, @table_owner sysname = NULL, @table_qualifier sysname = NULL AS
SELECT k.TABLE_CATALOG AS TABLE_QUALIFIER, k.TABLE_SCHEMA AS TABLE_OWNER, k.TABLE_NAME, COLUMN_NAME,
    CAST(ORDINAL_POSITION AS smallint) AS KEY_SEQ, k.CONSTRAINT_NAME AS PK_NAME
FROM INFORMATION_SCHEMA.KEY_COLUMN_USAGE AS k
JOIN INFORMATION_SCHEMA.TABLE_CONSTRAINTS AS c ON c.TABLE_SCHEMA = k.TABLE_SCHEMA
    AND c.TABLE_NAME = k.TABLE_NAME AND c.CONSTRAINT_NAME = k.CONSTRAINT_NAME
WHERE CONSTRAINT_TYPE = 'PRIMARY KEY' AND k.TABLE_NAME = @table_name
    AND k.TABLE_SCHEMA = COALESCE(@table_owner, 'dbo')
    AND (@table_qualifier IS NULL OR k.TABLE_CATALOG = @table_qualifier)
ORDER BY KEY_SEQ
