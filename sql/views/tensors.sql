-- One row for each tensor. Inputs and outputs are the model's; those of a body are intermediate.
CREATE VIEW tensors AS
SELECT m.name AS model, v.number AS version, v.latest, t.name,
       CASE WHEN t.role = 'constant' THEN 'constant'
            WHEN t.role = 'input' AND t.block_id = 0 THEN 'input'
            WHEN EXISTS (SELECT 1 FROM block_output AS o INDEXED BY block_output_by_tensor
                         WHERE o.version_id = v.id AND o.tensor_id = t.id AND o.block_id = 0)
                THEN 'output'
            ELSE 'intermediate' END AS role,
       t.dtype, t.shape, t.bytes, t.origin, t.id AS tensor_id,
       (SELECT nullif(lower(hex(c.digest)), '') FROM content AS c WHERE c.id = t.content_id)
           AS digest
FROM model AS m
CROSS JOIN version AS v ON v.model_id = m.id
CROSS JOIN tensor AS t ON t.version_id = v.id;
