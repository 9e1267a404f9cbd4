-- The tables of docs/reference/tables.md, for ClickHouse. load.sql fills them from an archive.
-- `date` is the day on which the session started.

CREATE TABLE sessions (
    session String,
    host LowCardinality(String),
    name Nullable(String),
    profile Nullable(String),
    user Nullable(String),
    labels Map(String, String),
    command Array(String),
    roots Array(String),
    started_at Nullable(DateTime64(6, 'UTC')),
    ended_at Nullable(DateTime64(6, 'UTC')),
    state Nullable(String),
    ended_by Nullable(String),
    exit_code Nullable(Int64),
    complete Nullable(Bool),
    lost_events Nullable(Int64),
    gaps Array(String),
    reads_recorded Nullable(String),
    names_recorded Nullable(Bool),
    cpu_seconds Nullable(Float64),
    peak_memory_bytes Nullable(Int64),
    backend Nullable(String),
    kernel Nullable(String),
    version Nullable(String),
    seal Nullable(String),
    date Date
) ENGINE = MergeTree PARTITION BY date ORDER BY (host, session);

CREATE TABLE execs (
    session String,
    host LowCardinality(String),
    id Nullable(Int64),
    parent Nullable(Int64),
    pid Nullable(Int64),
    exe Nullable(String),
    argv Array(String),
    cwd Nullable(String),
    container Nullable(String),
    started_at Nullable(DateTime64(6, 'UTC')),
    exit_code Nullable(Int64),
    command_line Nullable(String),
    tool_call Nullable(String),
    tree_index Nullable(Int64),
    tree_end Nullable(Int64),
    date Date
) ENGINE = MergeTree PARTITION BY date ORDER BY (host, session);

CREATE TABLE changes (
    session String,
    host LowCardinality(String),
    path Nullable(String),
    change Nullable(String),
    type Nullable(String),
    old_path Nullable(String),
    rule Nullable(String),
    flagged Nullable(String),
    `by` Array(Int64),
    time Nullable(DateTime64(6, 'UTC')),
    tool_calls Array(String),
    date Date
) ENGINE = MergeTree PARTITION BY date ORDER BY (host, session);

CREATE TABLE reads (
    session String,
    host LowCardinality(String),
    path Nullable(String),
    secret Nullable(Bool),
    expected Nullable(Bool),
    named_as Nullable(String),
    then_reached Array(String),
    `by` Array(Int64),
    time Nullable(DateTime64(6, 'UTC')),
    date Date
) ENGINE = MergeTree PARTITION BY date ORDER BY (host, session);

CREATE TABLE connections (
    session String,
    host LowCardinality(String),
    target Nullable(String),
    remote_host Nullable(String),
    protocol Nullable(String),
    outcome Nullable(String),
    count Nullable(Int64),
    failed Nullable(Int64),
    `by` Array(Int64),
    time Nullable(DateTime64(6, 'UTC')),
    date Date
) ENGINE = MergeTree PARTITION BY date ORDER BY (host, session);

CREATE TABLE lookups (
    session String,
    host LowCardinality(String),
    name Nullable(String),
    server Nullable(String),
    addresses Array(String),
    `by` Array(Int64),
    time Nullable(DateTime64(6, 'UTC')),
    date Date
) ENGINE = MergeTree PARTITION BY date ORDER BY (host, session);

CREATE TABLE denials (
    session String,
    host LowCardinality(String),
    kind Nullable(String),
    target Nullable(String),
    rule Nullable(String),
    enforced Nullable(Bool),
    count Nullable(Int64),
    hint Nullable(String),
    `by` Array(Int64),
    time Nullable(DateTime64(6, 'UTC')),
    date Date
) ENGINE = MergeTree PARTITION BY date ORDER BY (host, session);
