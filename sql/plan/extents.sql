-- Where each tensor of the main block lies in its buffer under analysis ?1 of version ?2: its
-- first element, and how many elements its strides reach back and ahead from there.
SELECT t.id, p.buffer_id, p.start, p.strides IS NULL AS dense,
       (SELECT sum(max(0, -s.value * ((t.shape ->> s.key) - 1))) FROM json_each(p.strides) AS s) AS back,
       (SELECT sum(max(0, s.value * ((t.shape ->> s.key) - 1))) FROM json_each(p.strides) AS s) AS ahead
FROM tensor AS t
CROSS JOIN placement AS p ON p.analysis_id = ?1 AND p.tensor_id = t.id
WHERE t.version_id = ?2 AND t.block_id = 0;
