-- The repair of a shared constant. Version ?2 is a clone of ?1. Each site gets a new constant with
-- the content of the old one, so the bytes are still stored once.

-- An operand may already be such a constant, which a copy that broadcasts has come to name too.
INSERT INTO own_constant
SELECT s.name, coalesce((SELECT source_id FROM own_constant WHERE name = t.name), t.id)
FROM constant_site AS s
CROSS JOIN operand AS o ON o.version_id = ?1 AND o.position = s.position AND o.slot = s.slot
CROSS JOIN tensor AS t ON t.version_id = ?1 AND t.id = o.tensor_id;

INSERT INTO tensor (version_id, id, block_id, name, role, dtype, shape, bytes, content_id, origin)
SELECT ?2,
       (SELECT max(id) FROM tensor WHERE version_id = ?1)
           + row_number() OVER (ORDER BY s.position, s.slot),
       t.block_id, s.name, 'constant', t.dtype, t.shape, t.bytes, t.content_id, 0
FROM constant_site AS s
CROSS JOIN own_constant AS c USING (name)
CROSS JOIN tensor AS t ON t.version_id = ?1 AND t.id = c.source_id;

REPLACE INTO operand (version_id, position, slot, tensor_id)
SELECT ?2, position, slot,
       (SELECT max(id) FROM tensor WHERE version_id = ?1)
           + row_number() OVER (ORDER BY position, slot)
FROM constant_site;
