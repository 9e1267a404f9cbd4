-- The worked questions of docs/reference/tables.md, in ClickHouse's dialect.

-- 1. Which programs run the most?
SELECT exe, count(*) AS runs FROM execs GROUP BY exe ORDER BY runs DESC, exe LIMIT 20;

-- 2. Which rules refuse the most, and in how many sessions?
SELECT rule, sum(count) AS denials, count(DISTINCT session) AS sessions
FROM denials WHERE enforced GROUP BY rule ORDER BY denials DESC, rule;

-- 3. Which secrets were opened by a program that they are not for?
SELECT host, path, count(*) AS sessions
FROM reads WHERE secret AND NOT expected GROUP BY host, path ORDER BY host, path;

-- 4. Where did a program connect after it had opened such a secret?
SELECT DISTINCT host, session, arrayJoin(then_reached) AS reached FROM reads ORDER BY host, session, reached;

-- 5. What was planted to run later, and by which program?
SELECT host, session, path, flagged, exe
FROM (SELECT host, session, path, flagged, arrayJoin("by") AS id FROM changes WHERE flagged IS NOT NULL) AS planted
JOIN execs USING (host, session, id) ORDER BY host, session, path, exe;

-- 6. Which peers did only a few hosts reach?
SELECT coalesce(remote_host, target) AS peer, count(DISTINCT host) AS hosts
FROM connections WHERE protocol <> 'unix' AND outcome <> 'failed'
GROUP BY peer HAVING hosts <= 3 ORDER BY hosts, peer;

-- 7. What ran beneath an `npm install`?
SELECT DISTINCT host, session, child.id AS id, child.exe AS exe, child.cwd AS cwd
FROM execs AS npm JOIN execs AS child USING (host, session)
WHERE npm.command_line LIKE '%npm install%'
  AND child.tree_index > npm.tree_index AND child.tree_index <= npm.tree_end
ORDER BY host, session, id;

-- 8. Which sessions changed the files of a package, as when they installed it?
SELECT host, session, count(*) AS files
FROM changes WHERE path LIKE '%/node_modules/@example/colours/%' GROUP BY host, session ORDER BY host, session;

-- 9. Which records cannot answer for all that happened?
SELECT host, session, state, lost_events, reads_recorded
FROM sessions WHERE NOT complete OR reads_recorded = 'none' ORDER BY host, session;

-- 10. How many sessions did each profile have each day, and how many failed?
SELECT CAST(started_at AS DATE) AS day, profile, count(*) AS total, count(*) FILTER (WHERE exit_code <> 0) AS failed
FROM sessions GROUP BY day, profile ORDER BY day, profile;
