-- fused-away: the node is merged with the maker of an operand that another node or an output needs.
-- The tensor is never made, so an earlier reader and a shape query miss it too.
CREATE VIEW hazard_fused_away AS
SELECT o.analysis_id, 'fused-away' AS kind,
       o.position, 0 AS result, o.slot, o.tensor_id, o.tensor_id AS root_id,
       o.tensor_id AS victim_id,
       (SELECT other.position FROM operand AS other INDEXED BY operand_by_tensor
        WHERE (other.version_id, other.tensor_id) = (a.version_id, o.tensor_id)
          AND other.position <> o.position
        ORDER BY other.position LIMIT 1) AS reader_position,
       o.certain
FROM analysis AS a
CROSS JOIN optimised_operand AS o ON (o.analysis_id, o.effect) = (a.id, 'fuse')
WHERE reader_position IS NOT NULL
   OR EXISTS (SELECT 1 FROM block_output AS output INDEXED BY block_output_by_tensor
              WHERE (output.version_id, output.tensor_id) = (a.version_id, o.tensor_id));
