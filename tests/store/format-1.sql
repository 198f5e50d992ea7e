-- PostgreSQL database dump

-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.batchjobs_apps (
    app text NOT NULL,
    revision bigint NOT NULL,
    edits bigint NOT NULL,
    paused boolean NOT NULL
);

CREATE TABLE public.batchjobs_chunks (
    plan text NOT NULL,
    last bigint NOT NULL,
    first bigint NOT NULL,
    texts text NOT NULL,
    ids text NOT NULL
);

CREATE TABLE public.batchjobs_jobs (
    app text NOT NULL,
    job text NOT NULL,
    key text NOT NULL,
    description text,
    zone text NOT NULL,
    dedup text NOT NULL,
    max_unfinished integer NOT NULL,
    paused boolean NOT NULL,
    cancelled boolean NOT NULL,
    code text,
    definition text,
    transient boolean NOT NULL,
    everywhere boolean NOT NULL,
    removed boolean NOT NULL,
    revision bigint NOT NULL
);

CREATE TABLE public.batchjobs_litter (
    app text NOT NULL,
    plan text NOT NULL,
    progress text
);

CREATE TABLE public.batchjobs_nodes (
    app text NOT NULL,
    id text NOT NULL,
    expires_at bigint NOT NULL,
    revision bigint NOT NULL,
    datacenter text,
    problems text,
    jobs text NOT NULL
);

CREATE TABLE public.batchjobs_own_triggers (
    app text NOT NULL,
    node text NOT NULL,
    job text NOT NULL,
    name text NOT NULL,
    spec text,
    paused boolean NOT NULL,
    first_slot bigint,
    last_slot bigint,
    next_slot bigint,
    fired bigint NOT NULL,
    previous_success bigint,
    skip_run text,
    skip_reason text,
    skips bigint NOT NULL,
    added boolean NOT NULL,
    data text
);

CREATE TABLE public.batchjobs_runs (
    seq bigint NOT NULL,
    app text NOT NULL,
    id text NOT NULL,
    job text NOT NULL,
    key text NOT NULL,
    state text NOT NULL,
    reason text,
    traceback text,
    trigger text,
    scheduled_at bigint NOT NULL,
    zone text NOT NULL,
    slots bigint,
    last_slot bigint,
    previous_success bigint,
    data text,
    priority integer NOT NULL,
    in_order boolean NOT NULL,
    retry_of text,
    retried_by text,
    paused boolean NOT NULL,
    cancel text,
    node text,
    token integer NOT NULL,
    started_at bigint,
    ended_at bigint,
    progress text NOT NULL,
    data_of text,
    backlog boolean NOT NULL
);

CREATE SEQUENCE public.batchjobs_runs_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE public.batchjobs_runs_seq_seq OWNED BY public.batchjobs_runs.seq;

CREATE TABLE public.batchjobs_setbacks (
    plan text NOT NULL,
    "position" bigint NOT NULL,
    id text NOT NULL,
    text text NOT NULL,
    state text NOT NULL,
    attempts integer NOT NULL,
    failed_at bigint,
    delay bigint,
    due bigint,
    error text,
    traceback text,
    verdict text,
    commit_attempts integer NOT NULL
);

CREATE TABLE public.batchjobs_triggers (
    app text NOT NULL,
    job text NOT NULL,
    name text NOT NULL,
    spec text,
    paused boolean NOT NULL,
    first_slot bigint,
    last_slot bigint,
    next_slot bigint,
    fired bigint NOT NULL,
    previous_success bigint,
    skip_run text,
    skip_reason text,
    skips bigint NOT NULL,
    added boolean NOT NULL,
    data text
);

CREATE TABLE public.batchjobs_version (
    version integer NOT NULL
);

ALTER TABLE ONLY public.batchjobs_runs ALTER COLUMN seq SET DEFAULT nextval('public.batchjobs_runs_seq_seq'::regclass);

INSERT INTO public.batchjobs_apps VALUES ('test', 6, 10, false);

INSERT INTO public.batchjobs_chunks VALUES ('1a2d70ad6b10085f0158065b', 7, 0, '[{"number":0,"due":"2030-02-01"},{"number":0,"due":"2030-02-01"}]
[{"number":1,"due":"2030-02-01"},{"number":-1,"due":"2030-02-01"}]
[{"number":2,"due":"2030-02-01"},{"number":-2,"due":"2030-02-01"}]
[{"number":3,"due":"2030-02-01"},{"number":-3,"due":"2030-02-01"}]
[{"number":4,"due":"2030-02-01"},{"number":-4,"due":"2030-02-01"}]
[{"number":5,"due":"2030-02-01"},{"number":-5,"due":"2030-02-01"}]
[{"number":6,"due":"2030-02-01"},{"number":-6,"due":"2030-02-01"}]
[{"number":7,"due":"2030-02-01"},{"number":-7,"due":"2030-02-01"}]', '');

INSERT INTO public.batchjobs_jobs VALUES ('test', 'invoice', 'invoice', NULL, 'Europe/Paris', 'drop', 101, false, false, 'tests.store.test_format_1.Invoice', NULL, false, false, false, 1);
INSERT INTO public.batchjobs_jobs VALUES ('test', 'hourly', 'hourly', NULL, 'UTC', 'drop', 101, false, false, 'tests.store.test_format_1.note', NULL, false, false, false, 1);
INSERT INTO public.batchjobs_jobs VALUES ('test', 'note', 'note', NULL, 'UTC', 'drop', 101, false, false, 'tests.store.test_format_1.note', NULL, false, false, false, 1);
INSERT INTO public.batchjobs_jobs VALUES ('test', 'note/acme', 'note/acme', NULL, 'UTC', 'drop', 101, true, false, NULL, '{"code": "note", "settings": {"data": {"tenant": "acme"}}}', true, false, false, 5);

INSERT INTO public.batchjobs_nodes VALUES ('test', 'node-27128-8b7a51b3', 1798904156479658, 6, NULL, NULL, '{"invoice": true, "hourly": true, "note": true, "note/acme": true}');

INSERT INTO public.batchjobs_runs VALUES (1, 'test', '1a2d70ad68d000ec87db65b7', 'hourly', 'hourly', 'succeeded', NULL, NULL, 'schedule', 1893456000000000, 'UTC', 1, NULL, NULL, NULL, 5, false, NULL, NULL, false, NULL, 'node-27128-8b7a51b3', 2, 1893456000000000, 1893456000000000, '{"complete":true}', NULL, false);
INSERT INTO public.batchjobs_runs VALUES (2, 'test', '1a2d70ad6ac0021067a67285', 'hourly', 'hourly', 'succeeded', NULL, NULL, 'schedule', 1893459600000000, 'UTC', 1, NULL, 1893456000000000, NULL, 5, false, NULL, NULL, false, NULL, 'node-27128-8b7a51b3', 2, 1893459600000000, 1893459600000000, '{"complete":true}', NULL, false);
INSERT INTO public.batchjobs_runs VALUES (4, 'test', '1a2d70ad6af005abd6618987', 'hourly', 'hourly', 'succeeded', NULL, NULL, 'schedule', 1893463200000000, 'UTC', 1, NULL, 1893459600000000, NULL, 5, false, NULL, NULL, false, NULL, 'node-27128-8b7a51b3', 2, 1893463200000000, 1893463200000000, '{"complete":true}', NULL, false);
INSERT INTO public.batchjobs_runs VALUES (3, 'test', '1a2d70ad6af0042b8b7af0b3', 'invoice', 'invoice', 'running', NULL, NULL, 'schedule', 1893463200000000, 'Europe/Paris', 1, NULL, NULL, NULL, 5, false, NULL, NULL, false, NULL, 'node-27128-8b7a51b3', 1, 1893463200000000, NULL, '{"plan":"1a2d70ad6b10085f0158065b","total":8,"resumable":true,"cursor":6,"open":[5],"succeeded":3,"dropped":1,"retried":1,"counts":{"bills":10},"run_time":"PT4S"}', NULL, false);

INSERT INTO public.batchjobs_setbacks VALUES ('1a2d70ad6b10085f0158065b', 1, '1a2d70ad6b10085f0158065b-1.ed42e4f2', '[{"number":-1,"due":"2030-02-01"}]', 'waiting', 1, 1893463201000000, NULL, 1893463201867193, 'the job returned retry()', NULL, NULL, 0);
INSERT INTO public.batchjobs_setbacks VALUES ('1a2d70ad6b10085f0158065b', 2, '1a2d70ad6b10085f0158065b-2', '[{"number":2,"due":"2030-02-01"},{"number":-2,"due":"2030-02-01"}]', 'dropped', 1, NULL, NULL, NULL, 'no address', NULL, 'drop', 0);

INSERT INTO public.batchjobs_triggers VALUES ('test', 'note/acme', 'trigger-c933708427cf', '{"at":"2030-01-01T03:20:00Z","name":"trigger-c933708427cf","time_zone":"UTC"}', false, 1893468000000000, NULL, 1893468000000000, 0, NULL, NULL, NULL, 0, true, '{"full": true}');
INSERT INTO public.batchjobs_triggers VALUES ('test', 'invoice', 'schedule', '{"cron":"0 3 * * *","name":"schedule","time_zone":"Europe/Paris"}', false, 1893456000000000, 1893463200000000, 1893549600000000, 1, NULL, NULL, NULL, 0, false, NULL);
INSERT INTO public.batchjobs_triggers VALUES ('test', 'hourly', 'schedule', '{"name":"schedule","schedule_interval":"1 hour","time_zone":"UTC"}', false, 1893456000000000, 1893463200000000, 1893466800000000, 3, 1893463200000000, NULL, NULL, 0, false, NULL);

INSERT INTO public.batchjobs_version VALUES (1);

SELECT pg_catalog.setval('public.batchjobs_runs_seq_seq', 4, true);

ALTER TABLE ONLY public.batchjobs_apps
    ADD CONSTRAINT batchjobs_apps_pkey PRIMARY KEY (app);

ALTER TABLE ONLY public.batchjobs_chunks
    ADD CONSTRAINT batchjobs_chunks_pkey PRIMARY KEY (plan, last);

ALTER TABLE ONLY public.batchjobs_jobs
    ADD CONSTRAINT batchjobs_jobs_pkey PRIMARY KEY (app, job);

ALTER TABLE ONLY public.batchjobs_litter
    ADD CONSTRAINT batchjobs_litter_pkey PRIMARY KEY (app, plan);

ALTER TABLE ONLY public.batchjobs_nodes
    ADD CONSTRAINT batchjobs_nodes_pkey PRIMARY KEY (app, id);

ALTER TABLE ONLY public.batchjobs_own_triggers
    ADD CONSTRAINT batchjobs_own_triggers_pkey PRIMARY KEY (app, node, job, name);

ALTER TABLE ONLY public.batchjobs_runs
    ADD CONSTRAINT batchjobs_runs_pkey PRIMARY KEY (seq);

ALTER TABLE ONLY public.batchjobs_setbacks
    ADD CONSTRAINT batchjobs_setbacks_pkey PRIMARY KEY (plan, "position");

ALTER TABLE ONLY public.batchjobs_triggers
    ADD CONSTRAINT batchjobs_triggers_pkey PRIMARY KEY (app, job, name);

ALTER TABLE ONLY public.batchjobs_version
    ADD CONSTRAINT batchjobs_version_pkey PRIMARY KEY (version);

CREATE INDEX batchjobs_jobs_by_revision ON public.batchjobs_jobs USING btree (app, revision);

CREATE UNIQUE INDEX batchjobs_runs_by_id ON public.batchjobs_runs USING btree (id);

CREATE INDEX batchjobs_runs_by_job ON public.batchjobs_runs USING btree (app, job, seq);

CREATE INDEX batchjobs_runs_unfinished ON public.batchjobs_runs USING btree (app, job, ended_at, backlog) WHERE (ended_at IS NULL);

CREATE INDEX batchjobs_runs_unsuccessful ON public.batchjobs_runs USING btree (app, state, seq) WHERE ((ended_at IS NOT NULL) AND (state <> 'succeeded'::text));

CREATE INDEX batchjobs_setbacks_by_due ON public.batchjobs_setbacks USING btree (plan, state, due, "position");

-- PostgreSQL database dump complete

