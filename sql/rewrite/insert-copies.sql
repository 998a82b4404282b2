-- The repair. Version ?2 is a clone of ?1 with room for the copies (make-room.sql). Each site
-- becomes a Copy of the operand, in its node's own block, and the node reads that instead.

INSERT INTO new_copy
SELECT s.name, s.slot, s.broadcasts, n.block_id, o.tensor_id AS source_id,
       s.position AS old_writer,
       m.new AS writer,
       m.new - row_number() OVER (PARTITION BY s.position ORDER BY s.slot DESC) AS position,
       (SELECT max(id) FROM tensor WHERE version_id = ?1)
           + row_number() OVER (ORDER BY s.position, s.slot) AS result_id,
       CASE WHEN s.broadcasts = 'like operands' THEN n.input_count ELSE 1 END AS input_count,
       -- A copy that broadcasts has the shape of the writer's result.
       CASE WHEN s.broadcasts IS NULL THEN o.tensor_id
            ELSE (SELECT id FROM tensor WHERE version_id = ?1 AND producer = s.position AND slot = 0)
       END AS shaped_like
FROM copy_site AS s
CROSS JOIN node_map AS m ON m.old = s.position
CROSS JOIN node AS n ON n.version_id = ?1 AND n.position = s.position
CROSS JOIN operand AS o ON o.version_id = ?1 AND o.position = s.position AND o.slot = s.slot;

INSERT INTO node (version_id, position, last_position, block_id, name, op, domain, opset,
                  input_count, output_count, added)
SELECT ?2, position, position, block_id, name, 'Copy', 'modelrepo', 1, input_count, 1, TRUE
FROM new_copy;

INSERT INTO tensor (version_id, id, block_id, name, role, producer, slot, dtype, shape, bytes, origin)
SELECT ?2, c.result_id, c.block_id, c.name, 'result', c.position, 0, source.dtype, shaped.shape,
       CASE WHEN shaped.dtype = source.dtype THEN shaped.bytes END, 0
FROM new_copy AS c
CROSS JOIN tensor AS source ON source.version_id = ?1 AND source.id = c.source_id
CROSS JOIN tensor AS shaped ON shaped.version_id = ?1 AND shaped.id = c.shaped_like;

INSERT INTO operand (version_id, position, slot, tensor_id)
SELECT ?2, position, 0, source_id FROM new_copy;

-- The full shape is written down where it is fixed, and else follows the writer's other operands.
INSERT INTO attribute (version_id, position, ordinal, name, type, value)
SELECT ?2, c.position, 0, 'shape', 2, t.shape
FROM new_copy AS c
CROSS JOIN tensor AS t ON t.version_id = ?2 AND t.id = c.result_id
WHERE c.broadcasts = 'to shape';

INSERT INTO operand (version_id, position, slot, tensor_id)
SELECT ?2, c.position, o.slot + (o.slot < c.slot), o.tensor_id
FROM new_copy AS c
CROSS JOIN operand AS o ON o.version_id = ?1 AND o.position = c.old_writer AND o.slot <> c.slot
WHERE c.broadcasts = 'like operands';

REPLACE INTO operand (version_id, position, slot, tensor_id)
SELECT ?2, writer, slot, result_id FROM new_copy;

DELETE FROM new_copy;
