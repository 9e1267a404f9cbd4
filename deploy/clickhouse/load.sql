-- Copies one day from an archive. It empties that day first, since hosts go on adding to their files.
-- Parameters: archive, such as https://BUCKET.s3.amazonaws.com/PREFIX, and day.

-- A day may have no file for a table.
SET s3_throw_on_zero_files_match = 0, use_hive_partitioning = 0;

ALTER TABLE sessions DROP PARTITION {day:Date};
INSERT INTO sessions SELECT * EXCEPT date, {day:Date}
FROM s3({archive:String} || '/tables/sessions/date=' || {day:String} || '/*/*.parquet', Parquet);

ALTER TABLE execs DROP PARTITION {day:Date};
INSERT INTO execs SELECT * EXCEPT date, {day:Date}
FROM s3({archive:String} || '/tables/execs/date=' || {day:String} || '/*/*.parquet', Parquet);

ALTER TABLE changes DROP PARTITION {day:Date};
INSERT INTO changes SELECT * EXCEPT date, {day:Date}
FROM s3({archive:String} || '/tables/changes/date=' || {day:String} || '/*/*.parquet', Parquet);

ALTER TABLE reads DROP PARTITION {day:Date};
INSERT INTO reads SELECT * EXCEPT date, {day:Date}
FROM s3({archive:String} || '/tables/reads/date=' || {day:String} || '/*/*.parquet', Parquet);

ALTER TABLE connections DROP PARTITION {day:Date};
INSERT INTO connections SELECT * EXCEPT date, {day:Date}
FROM s3({archive:String} || '/tables/connections/date=' || {day:String} || '/*/*.parquet', Parquet);

ALTER TABLE lookups DROP PARTITION {day:Date};
INSERT INTO lookups SELECT * EXCEPT date, {day:Date}
FROM s3({archive:String} || '/tables/lookups/date=' || {day:String} || '/*/*.parquet', Parquet);

ALTER TABLE denials DROP PARTITION {day:Date};
INSERT INTO denials SELECT * EXCEPT date, {day:Date}
FROM s3({archive:String} || '/tables/denials/date=' || {day:String} || '/*/*.parquet', Parquet);
