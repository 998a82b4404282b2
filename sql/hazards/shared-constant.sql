-- shared-constant: the runtime rewrites a constant for this operand, in the one place where it keeps
-- it, but another operand or an output names it too. That happens before any node runs.
CREATE VIEW hazard_shared_constant AS
SELECT o.analysis_id, 'shared-constant' AS kind,
       o.position, 0 AS result, o.slot, o.tensor_id, o.tensor_id AS root_id,
       o.tensor_id AS victim_id,
       (SELECT other.position FROM operand AS other INDEXED BY operand_by_tensor
        WHERE (other.version_id, other.tensor_id) = (a.version_id, o.tensor_id)
          AND (other.position, other.slot) <> (o.position, o.slot)
        ORDER BY other.position LIMIT 1) AS reader_position,
       o.certain
FROM analysis AS a
CROSS JOIN optimised_operand AS o ON (o.analysis_id, o.effect) = (a.id, 'repack')
WHERE reader_position IS NOT NULL
   OR EXISTS (SELECT 1 FROM block_output AS output INDEXED BY block_output_by_tensor
              WHERE (output.version_id, output.tensor_id) = (a.version_id, o.tensor_id));
