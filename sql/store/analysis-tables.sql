-- Two statements for each table that holds parts of analyses. The first selects the rows of one
-- analysis, without the ids that differ between stores. The second deletes those of lost analyses.
SELECT format('SELECT %s FROM "%w" WHERE analysis_id = ?1 ORDER BY %s',
              group_concat(format('"%w"', c.name)) FILTER (WHERE c.name NOT IN ('id', 'analysis_id')),
              e.name, coalesce(group_concat(format('"%w"', c.name)) FILTER (WHERE c.pk), 'rowid')),
       format('DELETE FROM "%w" WHERE analysis_id NOT IN (SELECT id FROM analysis)', e.name)
FROM cache_entry AS e, pragma_table_info(e.name) AS c
WHERE e.type = 'table'
GROUP BY e.name HAVING max(c.name = 'analysis_id')
ORDER BY e.name;
