-- Clones version ?1 into ?2 as node_map and tensor_map say. Every use of a tensor goes through
-- tensor_map, so none can be left pointing at one that is gone. Weights are shared, not copied.

INSERT INTO block (version_id, id, name, owner, span_offset, span_size)
SELECT ?2, b.id, b.name, (SELECT new FROM node_map WHERE old = b.owner), b.span_offset, b.span_size
FROM block AS b
WHERE b.version_id = ?1;

INSERT INTO node (version_id, position, last_position, block_id, name, op, domain, opset,
                  input_count, output_count, added, span_offset, span_size)
SELECT ?2, m.new, (SELECT new FROM node_map WHERE old = n.last_position), n.block_id, n.name, n.op,
       n.domain, n.opset, n.input_count, n.output_count, n.added, n.span_offset, n.span_size
FROM node AS n
CROSS JOIN node_map AS m ON m.old = n.position AND m.kept
WHERE n.version_id = ?1;

INSERT INTO attribute (version_id, position, ordinal, name, type, value, exact, content_id, block_id)
SELECT ?2, m.new, a.ordinal, a.name, a.type, a.value, a.exact, a.content_id, a.block_id
FROM attribute AS a
CROSS JOIN node_map AS m ON m.old = a.position AND m.kept
WHERE a.version_id = ?1;

INSERT INTO tensor (version_id, id, block_id, name, role, producer, slot, dtype, shape, bytes,
                    declared, content_id, replaceable, origin, span_offset, span_size)
SELECT ?2, m.new, t.block_id, named.name, t.role, (SELECT new FROM node_map WHERE old = t.producer),
       t.slot, t.dtype, t.shape, t.bytes, named.declared, t.content_id, t.replaceable, named.origin,
       named.span_offset, named.span_size
FROM tensor_map AS m
CROSS JOIN tensor AS t ON t.version_id = ?1 AND t.id = m.old
CROSS JOIN tensor AS named ON named.version_id = ?1 AND named.id = m.named_after;

INSERT INTO operand (version_id, position, slot, tensor_id)
SELECT ?2, m.new, o.slot, (SELECT new FROM tensor_map WHERE old = o.tensor_id)
FROM operand AS o
CROSS JOIN node_map AS m ON m.old = o.position AND m.kept
WHERE o.version_id = ?1;

INSERT INTO block_output (version_id, block_id, slot, tensor_id)
SELECT ?2, o.block_id, o.slot, (SELECT new FROM tensor_map WHERE old = o.tensor_id)
FROM block_output AS o
WHERE o.version_id = ?1;
