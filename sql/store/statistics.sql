-- What a store typically looks like, for the query planner. Left to itself it assumes ten rows to a
-- version, and then scans them for each row of a join by name rather than use an index.
-- Each entry gives the rows of an index, and then the rows for each value of each prefix of its key.
ANALYZE sqlite_schema;

INSERT INTO sqlite_stat1 (tbl, idx, stat) VALUES
    ('node', 'node', '1000000 1000 1'),
    ('node', 'node_by_name', '1000000 1000 1'),
    ('tensor', 'tensor', '1000000 1000 1'),
    ('tensor', 'tensor_by_name', '1000000 1000 1'),
    ('tensor', 'tensor_by_producer', '1000000 1000 1 1'),
    ('operand', 'operand', '2000000 2000 2 1'),
    ('operand', 'operand_by_tensor', '2000000 2000 2 1');

ANALYZE sqlite_schema;
