-- The views over lifetimes.sql. A scratch store holds one analysis.

-- One row for each block and each branch that it is, or lies in.
CREATE TEMP VIEW branch_taken AS
SELECT s.block_id, b.condition_id, b.runs_if
FROM nesting AS s
CROSS JOIN body AS b ON b.id = s.outer_id
WHERE s.analysis_id = (SELECT id FROM analysis) AND b.condition_id IS NOT NULL;

-- One row for each tensor that is written to bytes which another still needs, and each such need.
CREATE TEMP VIEW clash AS
SELECT w.tensor_id, written.born, v.tensor_id AS victim_id, n.step, n.reader, w.arena,
       max(w.offset, v.offset) AS low, min(w.high, v.high) AS high,
       w.storage_id, v.storage_id AS victim_storage_id
FROM planned AS w
CROSS JOIN life AS written ON written.id = w.id
CROSS JOIN live AS h ON h.first <= written.born AND h.last >= written.born
                    AND h.low < w.high AND h.high >= w.offset
                    AND h.first_arena <= w.arena AND h.last_arena >= w.arena
CROSS JOIN planned AS v ON v.id = h.id
CROSS JOIN life AS held ON held.id = v.id
CROSS JOIN need AS n ON n.id = v.id
WHERE w.shows = w.tensor_id AND w.size > 0 AND v.arena = w.arena
  AND v.group_id <> w.group_id AND v.offset < w.high AND v.high > w.offset
  -- Of two that are born together, the second is blamed.
  AND (held.born, v.shows) < (written.born, w.tensor_id)
  AND CASE
      WHEN n.step > written.born THEN TRUE
      -- The writer itself needs the victim, which is fine only if it can work in place.
      WHEN n.step = written.born
      THEN w.replaces IS NOT v.group_id AND NOT w.over_operands
           AND NOT EXISTS (SELECT 1 FROM in_place AS i
                           WHERE (i.tensor_id, i.operand_id) = (w.tensor_id, v.tensor_id)
                             AND (w.offset, w.size) = (v.offset, v.size))
      WHEN n.step NOT IN (SELECT position FROM overtaken) THEN FALSE
      -- In any order, an earlier node has finished only if the writer descends from it.
      ELSE NOT EXISTS (
          WITH RECURSIVE ancestor (position) AS (
              SELECT written.born
              UNION
              SELECT d.needs
              FROM ancestor AS a
              CROSS JOIN dependency AS d
                      ON d.analysis_id = (SELECT id FROM analysis) AND d.position = a.position
              WHERE d.needs >= n.step)
          SELECT 1 FROM ancestor WHERE position = n.step)
      END
  -- It cannot happen if it takes one condition to be both true and false.
  AND NOT (n.step >= written.born AND EXISTS (
      SELECT 1
      FROM branch_taken AS a
      CROSS JOIN branch_taken AS b
      WHERE a.block_id IN (written.block_id, w.block_id, v.block_id, n.block_id)
        AND b.block_id IN (written.block_id, w.block_id, v.block_id, n.block_id)
        AND a.condition_id = b.condition_id AND a.runs_if <> b.runs_if));
