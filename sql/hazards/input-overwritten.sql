-- input-overwritten: the writer damages the caller's input, which the runtime has only borrowed.
-- The inputs of a body are the body's own, unless it is an entry point.
-- A bound input is meant to be written, and has a role of its own.
CREATE VIEW hazard_input_overwritten AS
SELECT w.analysis_id, 'input-overwritten' AS kind,
       w.position, w.result, w.slot, w.tensor_id, w.root_id,
       w.root_id AS victim_id, NULL AS reader_position, w.certain
FROM analysis AS a
CROSS JOIN writer AS w ON w.analysis_id = a.id
WHERE NOT a.owns_inputs AND w.root_role = 'input' AND w.region_id IS NOT NULL
  AND (w.root_block_id = 0 OR EXISTS (
      SELECT 1 FROM block AS b
      CROSS JOIN node AS n ON (n.version_id, n.position) = (b.version_id, b.owner)
      WHERE (b.version_id, b.id) = (a.version_id, w.root_block_id)
        AND (n.domain, n.op, n.added) = ('modelrepo', 'Entry', 1)));
