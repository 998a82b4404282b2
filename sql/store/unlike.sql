-- What, if anything, suggests that version ?1 is not the same model as version ?2.
WITH
input AS (
    SELECT version_id, name FROM tensor
    WHERE version_id IN (?1, ?2) AND block_id = 0 AND role = 'input'),
output AS (
    SELECT o.version_id, t.name FROM block_output AS o
    JOIN tensor AS t ON t.version_id = o.version_id AND t.id = o.tensor_id
    WHERE o.version_id IN (?1, ?2) AND o.block_id = 0),
operator AS (
    SELECT sum(version_id = ?1) AS now, sum(version_id = ?2) AS earlier FROM node
    WHERE version_id IN (?1, ?2) AND NOT added GROUP BY op)
SELECT CASE
    WHEN (SELECT count(DISTINCT name) = count(*) AND count(*) > 0 FROM input)
        THEN 'they have no input in common'
    WHEN (SELECT count(DISTINCT name) = count(*) FROM output)
        THEN 'they have no output in common'
    WHEN (SELECT 2 * sum(min(now, earlier)) < max(sum(now), sum(earlier)) FROM operator)
        THEN 'most of their operators differ'
END;
