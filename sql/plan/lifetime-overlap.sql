-- lifetime-overlap: a tensor is written to bytes that another still needs. One row for each such
-- tensor, with the victim that is needed soonest. ?1 is the analysis; see lifetimes.sql.
SELECT w.tensor_id, v.tensor_id AS victim_id, min(n.step) AS needed_at,
       max(w.offset, v.offset) AS low, min(w.high, v.high) AS high
FROM planned AS w
CROSS JOIN life AS written ON written.tensor_id = w.tensor_id
CROSS JOIN live AS h ON h.first <= written.born AND h.last >= written.born
                    AND h.low < w.high AND h.high >= w.offset
CROSS JOIN planned AS v ON v.tensor_id = h.tensor_id
CROSS JOIN life AS kept ON kept.tensor_id = v.tensor_id
CROSS JOIN need AS n ON n.tensor_id = v.tensor_id
WHERE w.shows = w.tensor_id AND w.size > 0 AND v.arena = w.arena
  AND v.group_id <> w.group_id AND v.offset < w.high AND v.high > w.offset
  -- Of two that are born together, the second is blamed.
  AND (kept.born, v.shows) < (written.born, w.tensor_id)
  AND CASE
      WHEN n.step > written.born THEN TRUE
      -- The writer itself needs the victim, which is fine only if it can work in place.
      WHEN n.step = written.born THEN w.replaces IS NOT v.group_id AND NOT w.over_operands
      WHEN n.step NOT IN (SELECT position FROM overtaken) THEN FALSE
      -- In any order, an earlier node has finished only if the writer descends from it.
      ELSE NOT EXISTS (
          WITH RECURSIVE ancestor (position) AS (
              SELECT written.born
              UNION
              SELECT d.needs
              FROM ancestor AS a
              CROSS JOIN dependency AS d ON d.analysis_id = ?1 AND d.position = a.position
              WHERE d.needs >= n.step)
          SELECT 1 FROM ancestor WHERE position = n.step)
      END
GROUP BY w.tensor_id
ORDER BY written.born, w.tensor_id;
