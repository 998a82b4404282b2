-- Roughly the work of verifying version ?1 against recording ?2, in bytes: all the version's
-- tensors of known size, the case's inputs and outputs, and a share for each node and for starting.
SELECT 1e6 + (SELECT total(coalesce(bytes, 0) + 1e3) FROM tensor WHERE version_id = ?1)
           + (SELECT total(size) FROM recorded_array JOIN content ON content.id = content_id
              WHERE recording_id = ?2 AND part <> 'layer')
