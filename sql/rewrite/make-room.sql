-- Keeps everything in version ?1, and leaves a free position for each copy: just before its node,
-- or just after the position that it follows.

INSERT INTO node_map (old, new, kept)
SELECT n.position,
       n.position + sum((SELECT count(*) FROM copy_site AS s WHERE s.position = n.position)
                        + (SELECT count(*) FROM boundary_site WHERE after = n.position - 1))
                        OVER (ORDER BY n.position ROWS UNBOUNDED PRECEDING),
       TRUE
FROM node AS n
WHERE n.version_id = ?1;

INSERT INTO tensor_map (old, new, named_after)
SELECT id, id, id FROM tensor WHERE version_id = ?1;
