-- lifetime-overlap: a tensor is written to bytes that another still needs. One row for each such
-- tensor, with the victim that is needed soonest.
SELECT tensor_id, victim_id, min(step), reader, arena, low, high, storage_id = victim_storage_id
FROM clash
GROUP BY tensor_id
ORDER BY born, tensor_id;
