-- Leaves the nodes in `removal` out of version ?1. Whatever used the result of one, be it a node, a
-- view, a body or a list of outputs, uses its first operand instead.

-- A run of removed nodes is followed from its first node, so that each is visited once.
WITH RECURSIVE chain (tensor_id, source_id) AS (
    SELECT result.id, o.tensor_id
    FROM removal AS r
    CROSS JOIN operand AS o ON o.version_id = ?1 AND o.position = r.position AND o.slot = 0
    CROSS JOIN tensor AS source ON source.version_id = ?1 AND source.id = o.tensor_id
    CROSS JOIN tensor AS result ON result.version_id = ?1 AND result.producer = r.position
    WHERE NOT EXISTS (SELECT 1 FROM removal WHERE position = source.producer)
    UNION ALL
    SELECT result.id, c.source_id
    FROM chain AS c
    CROSS JOIN operand AS o INDEXED BY operand_by_tensor
        ON o.version_id = ?1 AND o.tensor_id = c.tensor_id AND o.slot = 0
    CROSS JOIN removal AS r ON r.position = o.position
    CROSS JOIN tensor AS result ON result.version_id = ?1 AND result.producer = r.position
)
INSERT INTO replaced SELECT tensor_id, source_id FROM chain;

-- The constants in `constant_removal` give way to their sources too.
UPDATE replaced SET source_id = c.source_id
FROM constant_removal AS c WHERE c.tensor_id = replaced.source_id;

INSERT INTO replaced SELECT tensor_id, source_id FROM constant_removal;

-- Constants that only removed nodes read, such as the bounds of a slice, go too, with their nodes.
INSERT INTO unused
SELECT t.id, t.producer
FROM (SELECT DISTINCT o.tensor_id
      FROM removal AS r
      CROSS JOIN operand AS o ON o.version_id = ?1 AND o.position = r.position AND o.slot > 0)
CROSS JOIN tensor AS t ON t.version_id = ?1 AND t.id = tensor_id
WHERE t.role = 'constant' AND t.id NOT IN (SELECT source_id FROM own_constant)
  AND NOT EXISTS (SELECT 1 FROM block_output WHERE version_id = ?1 AND tensor_id = t.id)
  AND NOT EXISTS (SELECT 1 FROM operand AS o INDEXED BY operand_by_tensor
                  WHERE o.version_id = ?1 AND o.tensor_id = t.id
                    AND (o.slot = 0 OR o.position NOT IN removal));

INSERT INTO removal SELECT producer FROM unused WHERE producer IS NOT NULL;

INSERT INTO node_map (old, new, kept)
SELECT position, sum(position NOT IN removal) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) - 1,
       position NOT IN removal
FROM node
WHERE version_id = ?1;

-- A tensor that replaces an output takes its name.
INSERT INTO tensor_map (old, new, named_after)
SELECT t.id, row_number() OVER (ORDER BY t.id) - 1,
       coalesce((SELECT r.tensor_id
                 FROM replaced AS r
                 CROSS JOIN block_output AS o INDEXED BY block_output_by_tensor
                     ON o.version_id = ?1 AND o.tensor_id = r.tensor_id
                 WHERE r.source_id = t.id), t.id)
FROM tensor AS t
WHERE t.version_id = ?1
  AND t.id NOT IN (SELECT tensor_id FROM replaced)
  AND t.id NOT IN (SELECT tensor_id FROM unused);

INSERT INTO tensor_map (old, new)
SELECT r.tensor_id, m.new FROM replaced AS r CROSS JOIN tensor_map AS m ON m.old = r.source_id;

DELETE FROM replaced;
DELETE FROM unused;
