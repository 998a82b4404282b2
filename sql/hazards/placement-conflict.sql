-- placement-conflict: a copy-free Concat needs an operand inside its result, but the operand
-- already has another address. The row names the first such operand.
CREATE VIEW hazard_placement_conflict AS
SELECT p.analysis_id, 'placement-conflict' AS kind,
       p.position, 0 AS result, p.slot, p.tensor_id, p.tensor_id AS root_id,
       p.tensor_id AS victim_id, p.position AS reader_position, p.certain
FROM operand_effect AS p
WHERE p.kind = 'pinned'
  AND NOT EXISTS (SELECT 1 FROM operand_effect AS other
                  WHERE (other.analysis_id, other.kind, other.position)
                      = (p.analysis_id, p.kind, p.position)
                    AND other.slot < p.slot);
