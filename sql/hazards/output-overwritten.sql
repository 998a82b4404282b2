-- output-overwritten: the writer damages an output of the graph, or of a body that it is in.
CREATE VIEW hazard_output_overwritten AS
SELECT w.analysis_id, 'output-overwritten' AS kind,
       w.position, w.result, w.slot, w.tensor_id, w.root_id,
       u.tensor_id AS victim_id, NULL AS reader_position, w.certain AND o.certain AS certain
FROM writer AS w
CROSS JOIN tensor_use AS u ON u.id = (
    SELECT min((SELECT output.id FROM tensor_use AS output
                WHERE (output.analysis_id, output.region_id, output.need, output.block_id)
                    = (e.analysis_id, e.region_id, e.need, e.block_id)
                ORDER BY output.position, output.id LIMIT 1))
    FROM exposure AS e
    WHERE (e.analysis_id, e.position, e.writer_id) = (w.analysis_id, w.position, w.writer_id)
      AND e.need = 'output')
CROSS JOIN overlap AS o ON (o.analysis_id, o.written_id, o.used_id, o.need)
                         = (w.analysis_id, w.region_id, u.region_id, u.need);
