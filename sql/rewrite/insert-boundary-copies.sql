-- The repair of a block's inputs and outputs. Version ?2 is a clone of ?1 with room for the copies
-- (make-room.sql). Whatever used an input uses its copy instead, so that nothing else needs the
-- buffer that a result is bound to. The copy of an output takes over its name and its place.

INSERT INTO node (version_id, position, last_position, block_id, name, op, domain, opset,
                  input_count, output_count, added)
SELECT ?2, c.position, c.position, t.block_id, iif(c.is_output, '', c.name), 'Copy', 'modelrepo',
       1, 1, 1, TRUE
FROM boundary_copy AS c
CROSS JOIN tensor AS t ON t.version_id = ?1 AND t.id = c.tensor_id;

-- A body that had no nodes now ends with its copies, and so do the nodes that ended with it.
UPDATE node
SET last_position = last_position + empty.copies
FROM (SELECT m.new, count(*) AS copies
      FROM boundary_site AS s CROSS JOIN node_map AS m ON m.old = s.after
      WHERE NOT s.is_output GROUP BY m.new) AS empty
WHERE version_id = ?2 AND last_position = empty.new;

INSERT INTO tensor (version_id, id, block_id, name, role, producer, slot, dtype, shape, bytes,
                    declared, origin, span_offset, span_size)
SELECT ?2, (SELECT max(id) FROM tensor WHERE version_id = ?1) + c.number, t.block_id,
       iif(c.is_output, t.name, c.name), 'result', c.position, 0, t.dtype, t.shape, t.bytes,
       iif(c.is_output, t.declared, NULL), c.is_output * t.origin,
       (t.producer IS NOT NULL) * t.span_offset, (t.producer IS NOT NULL) * t.span_size
FROM boundary_copy AS c
CROSS JOIN tensor AS t ON t.version_id = ?1 AND t.id = c.tensor_id;

-- A weight keeps its place in the file, which says how its data is stored.
UPDATE tensor
SET name = s.name, declared = NULL, origin = 0, span_offset = (producer IS NULL) * span_offset,
    span_size = (producer IS NULL) * span_size
FROM boundary_site AS s
WHERE version_id = ?2 AND id = s.tensor_id AND s.is_output;

UPDATE operand
SET tensor_id = (SELECT max(id) FROM tensor WHERE version_id = ?1) + c.number
FROM boundary_copy AS c
WHERE version_id = ?2 AND operand.tensor_id = c.tensor_id AND NOT c.is_output;

-- An input that is itself an output of the graph stays one, as both need its name.
UPDATE block_output
SET tensor_id = (SELECT max(id) FROM tensor WHERE version_id = ?1) + c.number
FROM boundary_copy AS c
WHERE version_id = ?2 AND block_output.tensor_id = c.tensor_id AND (block_id = 0) = c.is_output;

INSERT INTO operand (version_id, position, slot, tensor_id)
SELECT ?2, position, 0, tensor_id FROM boundary_copy;
