-- The statements that make a temporary copy of the table named ?1, if the file has one.
SELECT statement FROM (
    SELECT 1 AS step, 'CREATE TEMP ' || substr(sql, length('CREATE ') + 1) AS statement
    FROM sqlite_schema WHERE type = 'table' AND name = ?1
    UNION ALL
    SELECT 2, format('INSERT INTO temp.%s SELECT * FROM main.%s', ?1, ?1)
    FROM sqlite_schema WHERE type = 'table' AND name = ?1
    UNION ALL
    SELECT 3, sql FROM sqlite_schema
    WHERE type = 'index' AND tbl_name = ?1 AND sql GLOB 'CREATE *INDEX *')
ORDER BY step;
