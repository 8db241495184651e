SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.agents (
    id integer NOT NULL,
    fleet_id integer NOT NULL,
    node_id integer,
    name character varying(80) NOT NULL,
    digest character varying(64) NOT NULL,
    proposed_uri character varying(500) NOT NULL,
    joined_from character varying(64) NOT NULL,
    registered_at timestamp without time zone NOT NULL,
    first_report json NOT NULL,
    read_at timestamp without time zone NOT NULL,
    report json NOT NULL,
    interval_seconds integer NOT NULL
);
CREATE SEQUENCE public.agents_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.agents_id_seq OWNED BY public.agents.id;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.api_tokens (
    id integer NOT NULL,
    user_id integer NOT NULL,
    label character varying(80) NOT NULL,
    digest character varying(64) NOT NULL,
    created_at timestamp without time zone NOT NULL
);
CREATE SEQUENCE public.api_tokens_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.api_tokens_id_seq OWNED BY public.api_tokens.id;
CREATE TABLE public.bookings (
    id integer NOT NULL,
    desktop_id integer NOT NULL,
    owner_id integer NOT NULL,
    made_by_id integer,
    organiser_id integer,
    course_id integer,
    meeting_id integer,
    resource_id integer NOT NULL,
    rule_id integer NOT NULL,
    priority integer NOT NULL,
    memory_mib integer NOT NULL,
    starts_at timestamp without time zone NOT NULL,
    ends_at timestamp without time zone NOT NULL,
    state character varying(32) NOT NULL,
    started_now boolean NOT NULL,
    restart_allowed boolean NOT NULL,
    end_reason character varying(32),
    claimed_at timestamp without time zone,
    defect text,
    created_at timestamp without time zone NOT NULL,
    CONSTRAINT ck_bookings_span CHECK ((starts_at < ends_at))
);
CREATE SEQUENCE public.bookings_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.bookings_id_seq OWNED BY public.bookings.id;
CREATE TABLE public.capacity_samples (
    quarter integer NOT NULL,
    model character varying(255) NOT NULL,
    counts integer NOT NULL,
    held integer NOT NULL,
    available integer NOT NULL
);
CREATE TABLE public.card_pools (
    id integer NOT NULL,
    name character varying(80) NOT NULL,
    share_list_id integer NOT NULL
);
CREATE SEQUENCE public.card_pools_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.card_pools_id_seq OWNED BY public.card_pools.id;
CREATE TABLE public.card_profiles (
    id integer NOT NULL,
    card_id integer NOT NULL,
    profile character varying(120) NOT NULL,
    seats integer,
    vram_mib integer,
    mode character varying(32) NOT NULL,
    size integer,
    starts json NOT NULL,
    per_desktop integer,
    enabled boolean NOT NULL
);
CREATE SEQUENCE public.card_profiles_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.card_profiles_id_seq OWNED BY public.card_profiles.id;
CREATE TABLE public.card_samples (
    card_id integer NOT NULL,
    at bigint NOT NULL,
    allocated double precision NOT NULL,
    used double precision,
    vram_allocated_mib integer NOT NULL,
    vram_used_mib integer,
    celsius integer
);
CREATE TABLE public.cards (
    id integer NOT NULL,
    node_id integer NOT NULL,
    uid character varying(255) NOT NULL,
    address character varying(255) NOT NULL,
    "position" integer NOT NULL,
    model character varying(255) NOT NULL,
    vram_mib integer,
    mechanism character varying(32) NOT NULL,
    simulated boolean NOT NULL,
    present boolean NOT NULL,
    removed boolean NOT NULL,
    planned_only boolean NOT NULL,
    chosen_mode character varying(32),
    scheduler character varying(32),
    current_mode character varying(32),
    alias character varying(32),
    pool_id integer,
    queued_at timestamp without time zone,
    former_mode character varying(32),
    former_pool_id integer,
    faulty boolean NOT NULL,
    ailment text,
    seen_xids json NOT NULL,
    missing_since timestamp without time zone,
    unreadable text,
    blocked_until timestamp without time zone,
    obstacle text,
    foreign_devices json NOT NULL,
    foreign_holders json NOT NULL
);
CREATE SEQUENCE public.cards_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.cards_id_seq OWNED BY public.cards.id;
CREATE TABLE public.categories (
    id integer NOT NULL,
    name character varying(80) NOT NULL,
    max_desktops integer,
    max_memory_gib integer,
    max_disk_gib integer
);
CREATE SEQUENCE public.categories_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.categories_id_seq OWNED BY public.categories.id;
CREATE TABLE public.closed_days (
    id integer NOT NULL,
    day date NOT NULL,
    name character varying(120) NOT NULL
);
CREATE SEQUENCE public.closed_days_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.closed_days_id_seq OWNED BY public.closed_days.id;
CREATE TABLE public.cluster_nodes (
    id integer NOT NULL,
    fleet_id integer NOT NULL,
    name character varying(255) NOT NULL,
    registered_at timestamp without time zone NOT NULL,
    first_report json NOT NULL,
    read_at timestamp without time zone NOT NULL,
    report json NOT NULL
);
CREATE SEQUENCE public.cluster_nodes_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.cluster_nodes_id_seq OWNED BY public.cluster_nodes.id;
CREATE TABLE public.co_teaching (
    course_id integer NOT NULL,
    user_id integer NOT NULL
);
CREATE TABLE public.console_visits (
    key character varying(32) NOT NULL,
    desktop_id integer NOT NULL,
    user_id integer NOT NULL,
    seen_at timestamp without time zone NOT NULL
);
CREATE TABLE public.courses (
    id integer NOT NULL,
    name character varying(120) NOT NULL,
    teacher_id integer NOT NULL,
    group_id integer,
    template_id integer NOT NULL,
    resource_id integer NOT NULL,
    created_at timestamp without time zone NOT NULL,
    ended_at timestamp without time zone
);
CREATE SEQUENCE public.courses_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.courses_id_seq OWNED BY public.courses.id;
CREATE TABLE public.deliveries (
    id integer NOT NULL,
    user_id integer,
    webhook_id integer,
    booking_id integer,
    notice_id integer,
    kind character varying(32) NOT NULL,
    text text NOT NULL,
    starts_at timestamp without time zone,
    state character varying(32) NOT NULL,
    created_at timestamp without time zone NOT NULL,
    run_at timestamp without time zone NOT NULL,
    claimed_until timestamp without time zone,
    failures integer NOT NULL,
    error text NOT NULL
);
CREATE SEQUENCE public.deliveries_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.deliveries_id_seq OWNED BY public.deliveries.id;
CREATE TABLE public.desktops (
    id integer NOT NULL,
    name character varying(64) NOT NULL,
    owner_id integer NOT NULL,
    course_id integer,
    template_id integer,
    version_id integer,
    node_id integer NOT NULL,
    pool_id integer,
    firmware character varying(32) NOT NULL,
    disk_gib integer NOT NULL,
    data_gib integer NOT NULL,
    has_disk boolean NOT NULL,
    wipe boolean NOT NULL,
    released boolean NOT NULL,
    guest_password character varying(32) NOT NULL,
    guest_vnc_port integer,
    address character varying(64),
    has_agent boolean NOT NULL,
    resource_id integer NOT NULL,
    gpu_count integer NOT NULL,
    purpose character varying(32) NOT NULL,
    memory_mib integer NOT NULL,
    vcpus integer NOT NULL,
    uuid character varying(36) NOT NULL,
    auto_start boolean NOT NULL,
    cpu_fallback boolean NOT NULL,
    power character varying(32) NOT NULL,
    power_read_at timestamp without time zone,
    display_exposed boolean NOT NULL,
    error text,
    created_at timestamp without time zone NOT NULL,
    deleted_at timestamp without time zone
);
CREATE SEQUENCE public.desktops_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.desktops_id_seq OWNED BY public.desktops.id;
CREATE TABLE public.events (
    id integer NOT NULL,
    at timestamp without time zone NOT NULL,
    actor_id integer,
    booking_id integer,
    subject_id integer,
    text text NOT NULL,
    changes json NOT NULL
);
CREATE SEQUENCE public.events_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.events_id_seq OWNED BY public.events.id;
CREATE TABLE public.feed_versions (
    key character varying(40) NOT NULL,
    fingerprint character varying(64) NOT NULL,
    sequence integer NOT NULL,
    changed_at timestamp without time zone NOT NULL
);
CREATE TABLE public.feeds (
    id integer NOT NULL,
    user_id integer NOT NULL,
    course_id integer,
    digest character varying(64) NOT NULL,
    created_at timestamp without time zone NOT NULL
);
CREATE SEQUENCE public.feeds_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.feeds_id_seq OWNED BY public.feeds.id;
CREATE TABLE public.fleets (
    id integer NOT NULL,
    name character varying(80) NOT NULL,
    kind character varying(32) NOT NULL,
    capabilities json NOT NULL,
    share_list_id integer,
    config character varying(120) NOT NULL,
    poll_due_at timestamp without time zone,
    polling_until timestamp without time zone,
    read_at timestamp without time zone,
    extent character varying(32),
    error text
);
CREATE SEQUENCE public.fleets_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fleets_id_seq OWNED BY public.fleets.id;
CREATE TABLE public.foreign_domains (
    id integer NOT NULL,
    node_id integer NOT NULL,
    uuid character varying(36) NOT NULL,
    name text NOT NULL,
    memory_mib integer NOT NULL,
    vcpus integer NOT NULL,
    running boolean NOT NULL
);
CREATE SEQUENCE public.foreign_domains_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.foreign_domains_id_seq OWNED BY public.foreign_domains.id;
CREATE TABLE public.gpu_devices (
    id integer NOT NULL,
    uuid character varying(36) NOT NULL,
    card_id integer NOT NULL,
    booking_id integer NOT NULL,
    profile character varying(120) NOT NULL,
    slot integer,
    state character varying(32) NOT NULL,
    quarantine text
);
CREATE SEQUENCE public.gpu_devices_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.gpu_devices_id_seq OWNED BY public.gpu_devices.id;
CREATE TABLE public.gpu_sessions (
    id integer NOT NULL,
    booking_id integer NOT NULL,
    started_at timestamp without time zone NOT NULL,
    ended_at timestamp without time zone,
    end_reason character varying(32),
    gpu_seconds integer,
    busy_seconds integer,
    last_busy_at timestamp without time zone,
    idle_since timestamp without time zone,
    idle_warned_at timestamp without time zone,
    measured_at timestamp without time zone,
    forced_off boolean NOT NULL
);
CREATE SEQUENCE public.gpu_sessions_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.gpu_sessions_id_seq OWNED BY public.gpu_sessions.id;
CREATE TABLE public.group_mappings (
    id integer NOT NULL,
    directory_group character varying(500) NOT NULL,
    role character varying(32),
    category_id integer,
    group_id integer
);
CREATE SEQUENCE public.group_mappings_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.group_mappings_id_seq OWNED BY public.group_mappings.id;
CREATE TABLE public.groups (
    id integer NOT NULL,
    name character varying(80) NOT NULL
);
CREATE SEQUENCE public.groups_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.groups_id_seq OWNED BY public.groups.id;
CREATE TABLE public.heartbeats (
    part character varying(32) NOT NULL,
    at timestamp without time zone NOT NULL,
    real_at timestamp without time zone NOT NULL
);
CREATE TABLE public.identities (
    user_id integer NOT NULL,
    issuer character varying(500) NOT NULL,
    subject character varying(255) NOT NULL,
    granted json NOT NULL
);
CREATE TABLE public.image_copies (
    id integer NOT NULL,
    version_id integer NOT NULL,
    node_id integer NOT NULL,
    pool_id integer,
    volume character varying(255) NOT NULL,
    adopted boolean NOT NULL,
    state character varying(32) NOT NULL,
    error text,
    copied bigint NOT NULL
);
CREATE SEQUENCE public.image_copies_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.image_copies_id_seq OWNED BY public.image_copies.id;
CREATE TABLE public.integrations (
    kind character varying(16) NOT NULL,
    enabled boolean NOT NULL,
    settings json NOT NULL,
    secret text NOT NULL
);
CREATE TABLE public.join_tokens (
    id integer NOT NULL,
    fleet_id integer NOT NULL,
    digest character varying(64) NOT NULL,
    expires_at timestamp without time zone NOT NULL,
    used boolean NOT NULL
);
CREATE SEQUENCE public.join_tokens_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.join_tokens_id_seq OWNED BY public.join_tokens.id;
CREATE TABLE public.meetings (
    id integer NOT NULL,
    series_id integer NOT NULL,
    starts_at timestamp without time zone NOT NULL,
    ends_at timestamp without time zone NOT NULL,
    head_start integer NOT NULL,
    left_out text,
    checked_at timestamp without time zone,
    alerted json NOT NULL
);
CREATE SEQUENCE public.meetings_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.meetings_id_seq OWNED BY public.meetings.id;
CREATE TABLE public.memberships (
    user_id integer NOT NULL,
    group_id integer NOT NULL
);
CREATE TABLE public.nodes (
    id integer NOT NULL,
    name character varying(80) NOT NULL,
    fleet_id integer NOT NULL,
    uri character varying(500) NOT NULL,
    simulated_cards json NOT NULL,
    simulated_memory_mib integer,
    wanted_profiles json NOT NULL,
    card_choices json NOT NULL,
    helper character varying(500),
    gpu_display boolean NOT NULL,
    drained boolean NOT NULL,
    exporter character varying(500),
    cordon text,
    telemetry_error text,
    has_helper boolean NOT NULL,
    cards_error text,
    memory_mib integer,
    processor character varying(255),
    read_at timestamp without time zone,
    polled_at timestamp without time zone,
    registered_at timestamp without time zone,
    first_report json,
    error text
);
CREATE SEQUENCE public.nodes_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.nodes_id_seq OWNED BY public.nodes.id;
CREATE TABLE public.notices (
    id integer NOT NULL,
    user_id integer NOT NULL,
    booking_id integer,
    kind character varying(32) NOT NULL,
    text text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    read_at timestamp without time zone
);
CREATE SEQUENCE public.notices_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.notices_id_seq OWNED BY public.notices.id;
CREATE TABLE public.plans (
    id integer NOT NULL,
    card_id integer NOT NULL,
    profile character varying(120),
    starts_at timestamp without time zone NOT NULL,
    ends_at timestamp without time zone NOT NULL,
    note character varying(200) NOT NULL,
    batch character varying(32) NOT NULL,
    CONSTRAINT ck_plans_span CHECK ((starts_at < ends_at))
);
CREATE SEQUENCE public.plans_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.plans_id_seq OWNED BY public.plans.id;
CREATE TABLE public.pool_members (
    id integer NOT NULL,
    pool_id integer NOT NULL,
    node_id integer NOT NULL,
    read_at timestamp without time zone,
    error text,
    capacity bigint,
    available bigint,
    volumes json NOT NULL
);
CREATE SEQUENCE public.pool_members_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.pool_members_id_seq OWNED BY public.pool_members.id;
CREATE TABLE public.refused_requests (
    id integer NOT NULL,
    desktop_id integer NOT NULL,
    profile character varying(120) NOT NULL,
    seats integer NOT NULL,
    starts_at timestamp without time zone NOT NULL,
    ends_at timestamp without time zone NOT NULL,
    created_at timestamp without time zone NOT NULL
);
CREATE SEQUENCE public.refused_requests_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.refused_requests_id_seq OWNED BY public.refused_requests.id;
CREATE TABLE public.resources (
    id integer NOT NULL,
    profile character varying(120) NOT NULL,
    name character varying(120) NOT NULL,
    description character varying(500) NOT NULL,
    family character varying(80) NOT NULL,
    seat_cap integer,
    share_list_id integer NOT NULL
);
CREATE SEQUENCE public.resources_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.resources_id_seq OWNED BY public.resources.id;
CREATE TABLE public.rules (
    id integer NOT NULL,
    name character varying(80) NOT NULL,
    description character varying(500) NOT NULL,
    family character varying(80) NOT NULL,
    priority integer NOT NULL,
    forbid_time integer NOT NULL,
    max_time integer NOT NULL,
    max_items integer NOT NULL,
    start_now boolean NOT NULL,
    cooldown integer NOT NULL,
    idle_minutes integer,
    no_show_minutes integer,
    max_upcoming integer,
    max_gpus integer,
    weekly_hours integer,
    days_ahead integer,
    share_list_id integer NOT NULL,
    deleted_at timestamp without time zone,
    CONSTRAINT ck_rules_limits CHECK (((forbid_time >= 0) AND (max_time > 0) AND (max_items >= 0)))
);
CREATE SEQUENCE public.rules_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.rules_id_seq OWNED BY public.rules.id;
CREATE TABLE public.seats (
    id integer NOT NULL,
    booking_id integer NOT NULL,
    card_id integer NOT NULL,
    slot integer
);
CREATE SEQUENCE public.seats_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.seats_id_seq OWNED BY public.seats.id;
CREATE TABLE public.series (
    id integer NOT NULL,
    course_id integer,
    desktop_id integer,
    timezone character varying(64) NOT NULL,
    CONSTRAINT ck_series_one_subject CHECK (((course_id IS NULL) <> (desktop_id IS NULL)))
);
CREATE SEQUENCE public.series_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.series_id_seq OWNED BY public.series.id;
CREATE TABLE public.session_samples (
    booking_id integer NOT NULL,
    at bigint NOT NULL,
    used double precision NOT NULL,
    vram_used_mib integer
);
CREATE TABLE public.share_entries (
    id integer NOT NULL,
    list_id integer NOT NULL,
    kind character varying(32) NOT NULL,
    role character varying(32),
    category_id integer,
    group_id integer,
    user_id integer,
    expires_at timestamp without time zone
);
CREATE SEQUENCE public.share_entries_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.share_entries_id_seq OWNED BY public.share_entries.id;
CREATE TABLE public.share_lists (
    id integer NOT NULL
);
CREATE SEQUENCE public.share_lists_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.share_lists_id_seq OWNED BY public.share_lists.id;
CREATE TABLE public.sign_in_attempts (
    id integer NOT NULL,
    username character varying(80) NOT NULL,
    address character varying(64) NOT NULL,
    at timestamp without time zone NOT NULL
);
CREATE SEQUENCE public.sign_in_attempts_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.sign_in_attempts_id_seq OWNED BY public.sign_in_attempts.id;
CREATE TABLE public.sign_ins (
    id integer NOT NULL,
    user_id integer NOT NULL,
    digest character varying(64) NOT NULL,
    expires_at timestamp without time zone NOT NULL
);
CREATE SEQUENCE public.sign_ins_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.sign_ins_id_seq OWNED BY public.sign_ins.id;
CREATE TABLE public.site (
    id integer NOT NULL,
    key character varying(16) NOT NULL,
    timezone character varying(64) NOT NULL,
    allow_short_notice boolean NOT NULL,
    grace_seconds integer NOT NULL,
    protected_minutes integer NOT NULL,
    changeover_minutes integer NOT NULL,
    host_reserve_mib integer NOT NULL,
    fatal_xids character varying(500) NOT NULL,
    application_xids character varying(500) NOT NULL,
    sample_days integer NOT NULL,
    is_demo boolean NOT NULL,
    CONSTRAINT ck_site_one_row CHECK ((id = 1))
);
CREATE SEQUENCE public.site_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.site_id_seq OWNED BY public.site.id;
CREATE TABLE public.storage_pools (
    id integer NOT NULL,
    name character varying(255) NOT NULL,
    shared boolean NOT NULL
);
CREATE SEQUENCE public.storage_pools_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.storage_pools_id_seq OWNED BY public.storage_pools.id;
CREATE TABLE public.tasks (
    id integer NOT NULL,
    kind character varying(32) NOT NULL,
    state character varying(32) NOT NULL,
    booking_id integer,
    desktop_id integer,
    card_id integer,
    copy_id integer,
    node_id integer,
    profile character varying(120),
    due_at timestamp without time zone NOT NULL,
    run_at timestamp without time zone NOT NULL,
    began_at timestamp without time zone,
    asked_at timestamp without time zone,
    hook_pid integer,
    finished_at timestamp without time zone,
    failures integer NOT NULL,
    error text,
    note text,
    claim character varying(32),
    claimed_until timestamp without time zone,
    revision integer NOT NULL
);
CREATE SEQUENCE public.tasks_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.tasks_id_seq OWNED BY public.tasks.id;
CREATE TABLE public.template_versions (
    id integer NOT NULL,
    template_id integer NOT NULL,
    number integer NOT NULL,
    note character varying(200) NOT NULL,
    origin character varying(32) NOT NULL,
    source character varying(255) NOT NULL,
    state character varying(32) NOT NULL,
    error text,
    size bigint,
    capacity bigint,
    format character varying(8),
    digests json NOT NULL,
    checksum character varying(64),
    made_by_id integer,
    created_at timestamp without time zone NOT NULL
);
CREATE SEQUENCE public.template_versions_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.template_versions_id_seq OWNED BY public.template_versions.id;
CREATE TABLE public.templates (
    id integer NOT NULL,
    name character varying(80) NOT NULL,
    description character varying(500) NOT NULL,
    owner_id integer,
    built_in boolean NOT NULL,
    system character varying(32) NOT NULL,
    firmware character varying(32) NOT NULL,
    network character varying(255),
    memory_mib integer NOT NULL,
    vcpus integer NOT NULL,
    disk_gib integer,
    min_vram_gib integer,
    profiles json NOT NULL,
    share_list_id integer NOT NULL,
    deleted_at timestamp without time zone
);
CREATE SEQUENCE public.templates_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.templates_id_seq OWNED BY public.templates.id;
CREATE TABLE public.uploads (
    id integer NOT NULL,
    user_id integer NOT NULL,
    purpose character varying(32) NOT NULL,
    name character varying(120) NOT NULL,
    data bytea NOT NULL,
    options json NOT NULL,
    expires_at timestamp without time zone NOT NULL
);
CREATE SEQUENCE public.uploads_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.uploads_id_seq OWNED BY public.uploads.id;
CREATE TABLE public.users (
    id integer NOT NULL,
    username character varying(80) NOT NULL,
    name character varying(120) NOT NULL,
    email character varying(254) NOT NULL,
    role character varying(32) NOT NULL,
    category_id integer NOT NULL,
    password_hash character varying(255),
    timezone character varying(64),
    ssh_keys json,
    active boolean NOT NULL,
    awaits_identity boolean NOT NULL,
    muted json NOT NULL,
    reminder_minutes integer NOT NULL
);
CREATE SEQUENCE public.users_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.users_id_seq OWNED BY public.users.id;
CREATE TABLE public.webhooks (
    id integer NOT NULL,
    name character varying(80) NOT NULL,
    url text NOT NULL,
    secret text NOT NULL
);
CREATE SEQUENCE public.webhooks_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.webhooks_id_seq OWNED BY public.webhooks.id;
ALTER TABLE ONLY public.agents ALTER COLUMN id SET DEFAULT nextval('public.agents_id_seq'::regclass);
ALTER TABLE ONLY public.api_tokens ALTER COLUMN id SET DEFAULT nextval('public.api_tokens_id_seq'::regclass);
ALTER TABLE ONLY public.bookings ALTER COLUMN id SET DEFAULT nextval('public.bookings_id_seq'::regclass);
ALTER TABLE ONLY public.card_pools ALTER COLUMN id SET DEFAULT nextval('public.card_pools_id_seq'::regclass);
ALTER TABLE ONLY public.card_profiles ALTER COLUMN id SET DEFAULT nextval('public.card_profiles_id_seq'::regclass);
ALTER TABLE ONLY public.cards ALTER COLUMN id SET DEFAULT nextval('public.cards_id_seq'::regclass);
ALTER TABLE ONLY public.categories ALTER COLUMN id SET DEFAULT nextval('public.categories_id_seq'::regclass);
ALTER TABLE ONLY public.closed_days ALTER COLUMN id SET DEFAULT nextval('public.closed_days_id_seq'::regclass);
ALTER TABLE ONLY public.cluster_nodes ALTER COLUMN id SET DEFAULT nextval('public.cluster_nodes_id_seq'::regclass);
ALTER TABLE ONLY public.courses ALTER COLUMN id SET DEFAULT nextval('public.courses_id_seq'::regclass);
ALTER TABLE ONLY public.deliveries ALTER COLUMN id SET DEFAULT nextval('public.deliveries_id_seq'::regclass);
ALTER TABLE ONLY public.desktops ALTER COLUMN id SET DEFAULT nextval('public.desktops_id_seq'::regclass);
ALTER TABLE ONLY public.events ALTER COLUMN id SET DEFAULT nextval('public.events_id_seq'::regclass);
ALTER TABLE ONLY public.feeds ALTER COLUMN id SET DEFAULT nextval('public.feeds_id_seq'::regclass);
ALTER TABLE ONLY public.fleets ALTER COLUMN id SET DEFAULT nextval('public.fleets_id_seq'::regclass);
ALTER TABLE ONLY public.foreign_domains ALTER COLUMN id SET DEFAULT nextval('public.foreign_domains_id_seq'::regclass);
ALTER TABLE ONLY public.gpu_devices ALTER COLUMN id SET DEFAULT nextval('public.gpu_devices_id_seq'::regclass);
ALTER TABLE ONLY public.gpu_sessions ALTER COLUMN id SET DEFAULT nextval('public.gpu_sessions_id_seq'::regclass);
ALTER TABLE ONLY public.group_mappings ALTER COLUMN id SET DEFAULT nextval('public.group_mappings_id_seq'::regclass);
ALTER TABLE ONLY public.groups ALTER COLUMN id SET DEFAULT nextval('public.groups_id_seq'::regclass);
ALTER TABLE ONLY public.image_copies ALTER COLUMN id SET DEFAULT nextval('public.image_copies_id_seq'::regclass);
ALTER TABLE ONLY public.join_tokens ALTER COLUMN id SET DEFAULT nextval('public.join_tokens_id_seq'::regclass);
ALTER TABLE ONLY public.meetings ALTER COLUMN id SET DEFAULT nextval('public.meetings_id_seq'::regclass);
ALTER TABLE ONLY public.nodes ALTER COLUMN id SET DEFAULT nextval('public.nodes_id_seq'::regclass);
ALTER TABLE ONLY public.notices ALTER COLUMN id SET DEFAULT nextval('public.notices_id_seq'::regclass);
ALTER TABLE ONLY public.plans ALTER COLUMN id SET DEFAULT nextval('public.plans_id_seq'::regclass);
ALTER TABLE ONLY public.pool_members ALTER COLUMN id SET DEFAULT nextval('public.pool_members_id_seq'::regclass);
ALTER TABLE ONLY public.refused_requests ALTER COLUMN id SET DEFAULT nextval('public.refused_requests_id_seq'::regclass);
ALTER TABLE ONLY public.resources ALTER COLUMN id SET DEFAULT nextval('public.resources_id_seq'::regclass);
ALTER TABLE ONLY public.rules ALTER COLUMN id SET DEFAULT nextval('public.rules_id_seq'::regclass);
ALTER TABLE ONLY public.seats ALTER COLUMN id SET DEFAULT nextval('public.seats_id_seq'::regclass);
ALTER TABLE ONLY public.series ALTER COLUMN id SET DEFAULT nextval('public.series_id_seq'::regclass);
ALTER TABLE ONLY public.share_entries ALTER COLUMN id SET DEFAULT nextval('public.share_entries_id_seq'::regclass);
ALTER TABLE ONLY public.share_lists ALTER COLUMN id SET DEFAULT nextval('public.share_lists_id_seq'::regclass);
ALTER TABLE ONLY public.sign_in_attempts ALTER COLUMN id SET DEFAULT nextval('public.sign_in_attempts_id_seq'::regclass);
ALTER TABLE ONLY public.sign_ins ALTER COLUMN id SET DEFAULT nextval('public.sign_ins_id_seq'::regclass);
ALTER TABLE ONLY public.site ALTER COLUMN id SET DEFAULT nextval('public.site_id_seq'::regclass);
ALTER TABLE ONLY public.storage_pools ALTER COLUMN id SET DEFAULT nextval('public.storage_pools_id_seq'::regclass);
ALTER TABLE ONLY public.tasks ALTER COLUMN id SET DEFAULT nextval('public.tasks_id_seq'::regclass);
ALTER TABLE ONLY public.template_versions ALTER COLUMN id SET DEFAULT nextval('public.template_versions_id_seq'::regclass);
ALTER TABLE ONLY public.templates ALTER COLUMN id SET DEFAULT nextval('public.templates_id_seq'::regclass);
ALTER TABLE ONLY public.uploads ALTER COLUMN id SET DEFAULT nextval('public.uploads_id_seq'::regclass);
ALTER TABLE ONLY public.users ALTER COLUMN id SET DEFAULT nextval('public.users_id_seq'::regclass);
ALTER TABLE ONLY public.webhooks ALTER COLUMN id SET DEFAULT nextval('public.webhooks_id_seq'::regclass);
INSERT INTO public.agents VALUES (1, 1, NULL, 'gpu-1', 'a512b4bea64f02d193be559beb87b788d8ae6910ef22f7f0e575ac1d9eaea09a', 'simulated', '127.0.0.1', '2016-12-27 16:48:58.937496', '{"gpus": [{"model": "NVIDIA A40", "cards": 1, "vram_mib": 49152, "slices": {}, "simulated": true, "problem": null, "utilisation_percent": null, "celsius": null, "uncorrected_errors": null}], "cpus": 8, "memory_mib": null, "system": null, "software": null, "problem": null, "closed": null, "silent": false}', '2016-12-27 16:48:58.937496', '{"gpus": [{"model": "NVIDIA A40", "cards": 1, "vram_mib": 49152, "slices": {}, "simulated": true, "problem": null, "utilisation_percent": null, "celsius": null, "uncorrected_errors": null}], "cpus": 8, "memory_mib": null, "system": null, "software": null, "problem": null, "closed": null, "silent": false}', 20);
INSERT INTO public.alembic_version VALUES ('0002');
INSERT INTO public.api_tokens VALUES (1, 2, '', '77a1e7c2b5b0eff49ea02205a6a748d24ab316daed2543388bd9dac298e22571', '2027-03-01 07:00:00.033739');
INSERT INTO public.api_tokens VALUES (2, 3, '', '5ac4f01f77eac7b01d6e249ae62604293edf275e3a7f139255f39e6ca9be8ea6', '2027-03-01 07:00:00.036449');
INSERT INTO public.api_tokens VALUES (3, 5, '', '92294e288e390d4b7447cc212f4ec9431e15bce005ce33b1a36fe92f3a150b11', '2027-03-01 07:00:00.03757');
INSERT INTO public.api_tokens VALUES (4, 1, '', 'b975b7c90b3399b98b98a41906faf0201b7fcadc1bce6c556712a0c6ffa90b39', '2027-03-01 07:00:00.05406');
INSERT INTO public.api_tokens VALUES (5, 4, '', 'f5fbef3f5384b3707cf4019a9085b9c4116ce80ce1f422b98f1e7c4f0e45790e', '2027-03-01 07:00:00.07509');
INSERT INTO public.api_tokens VALUES (6, 6, '', '21fd7fe43d8b8d4c272cb67808007e7aefe8d5441a5239dc4493a847dc94acfb', '2027-03-01 07:00:00.078871');
INSERT INTO public.api_tokens VALUES (7, 10, '', '2866076204c48a54efddefe97ec460fbe578351184bcef0f4c77ecae71c2307e', '2027-03-01 08:29:00.04112');
INSERT INTO public.api_tokens VALUES (8, 7, '', '407659a93508da255a541f4ddaa2c3e6d42cbdb15ecd653de97b977c99a52e77', '2027-03-01 08:29:00.041211');
INSERT INTO public.bookings VALUES (1, 1, 2, 2, NULL, NULL, NULL, 1, 1, 1, 256, '2027-03-01 07:00:00', '2027-03-01 10:00:00', 'active', false, false, NULL, NULL, NULL, '2027-03-01 07:00:00.035281');
INSERT INTO public.bookings VALUES (2, 1, 2, 2, NULL, NULL, NULL, 1, 1, 1, 256, '2027-03-01 13:00:00', '2027-03-01 14:00:00', 'confirmed', false, false, NULL, NULL, NULL, '2027-03-01 07:00:00.036228');
INSERT INTO public.bookings VALUES (3, 2, 3, 3, NULL, NULL, NULL, 1, 1, 1, 256, '2027-03-01 15:00:00', '2027-03-01 16:00:00', 'cancelled', false, false, NULL, NULL, NULL, '2027-03-01 07:00:00.03669');
INSERT INTO public.bookings VALUES (4, 4, 7, 5, 5, 1, 1, 1, 3, 500, 256, '2027-03-02 08:00:00', '2027-03-02 10:00:00', 'confirmed', false, false, NULL, NULL, NULL, '2027-03-01 07:00:00.041851');
INSERT INTO public.bookings VALUES (5, 5, 8, 5, 5, 1, 1, 1, 3, 500, 256, '2027-03-02 08:00:00', '2027-03-02 10:00:00', 'confirmed', false, false, NULL, NULL, NULL, '2027-03-01 07:00:00.041966');
INSERT INTO public.bookings VALUES (6, 6, 9, 5, 5, 1, 1, 1, 3, 500, 256, '2027-03-02 08:00:00', '2027-03-02 10:00:00', 'confirmed', false, false, NULL, NULL, NULL, '2027-03-01 07:00:00.042314');
INSERT INTO public.bookings VALUES (7, 4, 7, 5, 5, 1, 2, 1, 3, 500, 256, '2027-03-09 08:00:00', '2027-03-09 10:00:00', 'confirmed', false, false, NULL, NULL, NULL, '2027-03-01 07:00:00.04309');
INSERT INTO public.bookings VALUES (8, 5, 8, 5, 5, 1, 2, 1, 3, 500, 256, '2027-03-09 08:00:00', '2027-03-09 10:00:00', 'confirmed', false, false, NULL, NULL, NULL, '2027-03-01 07:00:00.043218');
INSERT INTO public.bookings VALUES (9, 6, 9, 5, 5, 1, 2, 1, 3, 500, 256, '2027-03-09 08:00:00', '2027-03-09 10:00:00', 'confirmed', false, false, NULL, NULL, NULL, '2027-03-01 07:00:00.04337');
INSERT INTO public.bookings VALUES (10, 1, 2, 2, NULL, NULL, 3, 1, 1, 1, 256, '2027-03-02 17:00:00', '2027-03-02 18:00:00', 'confirmed', false, false, NULL, NULL, NULL, '2027-03-01 07:00:00.044671');
INSERT INTO public.bookings VALUES (11, 1, 2, 2, NULL, NULL, 4, 1, 1, 1, 256, '2027-03-09 17:00:00', '2027-03-09 18:00:00', 'confirmed', false, false, NULL, NULL, NULL, '2027-03-01 07:00:00.045165');
INSERT INTO public.bookings VALUES (12, 7, 3, 3, NULL, NULL, NULL, 3, 1, 1, 256, '2027-03-01 07:15:00', '2027-03-01 07:45:00', 'finished', false, false, 'time_up', NULL, NULL, '2027-03-01 07:00:00.074765');
INSERT INTO public.bookings VALUES (13, 8, 4, 4, NULL, NULL, NULL, 3, 1, 1, 256, '2027-03-01 07:15:00', '2027-03-01 07:45:00', 'missed', false, false, NULL, NULL, NULL, '2027-03-01 07:00:00.077216');
INSERT INTO public.bookings VALUES (14, 7, 3, 3, NULL, NULL, NULL, 3, 1, 1, 256, '2027-03-01 12:00:00', '2027-03-01 13:00:00', 'displaced', false, false, NULL, NULL, NULL, '2027-03-01 07:00:00.078522');
INSERT INTO public.bookings VALUES (15, 9, 6, 6, NULL, NULL, NULL, 3, 3, 500, 256, '2027-03-01 12:00:00', '2027-03-01 13:00:00', 'confirmed', false, false, NULL, NULL, NULL, '2027-03-01 07:00:00.080283');
INSERT INTO public.bookings VALUES (16, 8, 4, 4, NULL, NULL, NULL, 3, 1, 1, 256, '2027-03-01 12:00:00', '2027-03-01 13:00:00', 'waiting', false, false, NULL, NULL, NULL, '2027-03-01 07:00:00.083641');
INSERT INTO public.capacity_samples VALUES (2004321, 'NVIDIA A40', 1, 1, 3);
INSERT INTO public.card_pools VALUES (1, 'spare', 8);
INSERT INTO public.card_profiles VALUES (1, 1, 'A40-1Q', 32, 1024, 'time_slicing', 1, '[0, 2, 3, 5, 6, 9, 11, 12, 14, 15, 17, 18, 20, 21, 23, 24, 26, 27, 29, 30, 33, 35, 36, 38, 39, 41, 42, 44, 45, 47]', 16, false);
INSERT INTO public.card_profiles VALUES (2, 1, 'A40-2Q', 24, 2048, 'time_slicing', 2, '[0, 4, 6, 10, 12, 16, 18, 22, 24, 28, 30, 34, 36, 40, 42, 46]', 16, false);
INSERT INTO public.card_profiles VALUES (3, 1, 'A40-3Q', 16, 3072, 'time_slicing', 3, '[0, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30, 33, 36, 39, 42, 45]', 16, false);
INSERT INTO public.card_profiles VALUES (4, 1, 'A40-4Q', 12, 4096, 'time_slicing', 4, '[0, 8, 12, 20, 24, 32, 36, 44]', 16, true);
INSERT INTO public.card_profiles VALUES (5, 1, 'A40-6Q', 8, 6144, 'time_slicing', 6, '[0, 6, 12, 18, 24, 30, 36, 42]', 16, false);
INSERT INTO public.card_profiles VALUES (6, 1, 'A40-8Q', 6, 8192, 'time_slicing', 8, '[0, 16, 24, 40]', 16, false);
INSERT INTO public.card_profiles VALUES (7, 1, 'A40-12Q', 4, 12288, 'time_slicing', 12, '[0, 12, 24, 36]', 16, true);
INSERT INTO public.card_profiles VALUES (8, 1, 'A40-16Q', 3, 16384, 'time_slicing', 16, '[0, 32]', 16, false);
INSERT INTO public.card_profiles VALUES (9, 1, 'A40-24Q', 2, 24576, 'time_slicing', 24, '[0, 24]', 16, false);
INSERT INTO public.card_profiles VALUES (10, 1, 'A40-48Q', 1, 49152, 'time_slicing', 48, '[0]', 16, false);
INSERT INTO public.card_profiles VALUES (11, 1, 'A40-1B', 32, 1024, 'time_slicing', 1, '[0, 2, 3, 5, 6, 9, 11, 12, 14, 15, 17, 18, 20, 21, 23, 24, 26, 27, 29, 30, 33, 35, 36, 38, 39, 41, 42, 44, 45, 47]', 1, false);
INSERT INTO public.card_profiles VALUES (12, 1, 'A40-2B', 24, 2048, 'time_slicing', 2, '[0, 4, 6, 10, 12, 16, 18, 22, 24, 28, 30, 34, 36, 40, 42, 46]', 1, false);
INSERT INTO public.card_profiles VALUES (13, 1, 'A40-4C', 12, 4096, 'time_slicing', 4, '[0, 8, 12, 20, 24, 32, 36, 44]', 16, false);
INSERT INTO public.card_profiles VALUES (14, 1, 'A40-6C', 8, 6144, 'time_slicing', 6, '[0, 6, 12, 18, 24, 30, 36, 42]', 16, false);
INSERT INTO public.card_profiles VALUES (15, 1, 'A40-8C', 6, 8192, 'time_slicing', 8, '[0, 16, 24, 40]', 16, false);
INSERT INTO public.card_profiles VALUES (16, 1, 'A40-12C', 4, 12288, 'time_slicing', 12, '[0, 12, 24, 36]', 16, false);
INSERT INTO public.card_profiles VALUES (17, 1, 'A40-16C', 3, 16384, 'time_slicing', 16, '[0, 32]', 16, false);
INSERT INTO public.card_profiles VALUES (18, 1, 'A40-24C', 2, 24576, 'time_slicing', 24, '[0, 24]', 16, false);
INSERT INTO public.card_profiles VALUES (19, 1, 'A40-48C', 1, 49152, 'time_slicing', 48, '[0]', 16, false);
INSERT INTO public.card_profiles VALUES (20, 1, 'A40-whole', 1, 49152, 'exclusive', NULL, '[]', NULL, false);
INSERT INTO public.card_profiles VALUES (21, 2, 'A40-1Q', 32, 1024, 'time_slicing', 1, '[0, 2, 3, 5, 6, 9, 11, 12, 14, 15, 17, 18, 20, 21, 23, 24, 26, 27, 29, 30, 33, 35, 36, 38, 39, 41, 42, 44, 45, 47]', 16, false);
INSERT INTO public.card_profiles VALUES (22, 2, 'A40-2Q', 24, 2048, 'time_slicing', 2, '[0, 4, 6, 10, 12, 16, 18, 22, 24, 28, 30, 34, 36, 40, 42, 46]', 16, false);
INSERT INTO public.card_profiles VALUES (23, 2, 'A40-3Q', 16, 3072, 'time_slicing', 3, '[0, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30, 33, 36, 39, 42, 45]', 16, false);
INSERT INTO public.card_profiles VALUES (24, 2, 'A40-4Q', 12, 4096, 'time_slicing', 4, '[0, 8, 12, 20, 24, 32, 36, 44]', 16, true);
INSERT INTO public.card_profiles VALUES (25, 2, 'A40-6Q', 8, 6144, 'time_slicing', 6, '[0, 6, 12, 18, 24, 30, 36, 42]', 16, false);
INSERT INTO public.card_profiles VALUES (26, 2, 'A40-8Q', 6, 8192, 'time_slicing', 8, '[0, 16, 24, 40]', 16, false);
INSERT INTO public.card_profiles VALUES (27, 2, 'A40-12Q', 4, 12288, 'time_slicing', 12, '[0, 12, 24, 36]', 16, true);
INSERT INTO public.card_profiles VALUES (28, 2, 'A40-16Q', 3, 16384, 'time_slicing', 16, '[0, 32]', 16, false);
INSERT INTO public.card_profiles VALUES (29, 2, 'A40-24Q', 2, 24576, 'time_slicing', 24, '[0, 24]', 16, false);
INSERT INTO public.card_profiles VALUES (30, 2, 'A40-48Q', 1, 49152, 'time_slicing', 48, '[0]', 16, false);
INSERT INTO public.card_profiles VALUES (31, 2, 'A40-1B', 32, 1024, 'time_slicing', 1, '[0, 2, 3, 5, 6, 9, 11, 12, 14, 15, 17, 18, 20, 21, 23, 24, 26, 27, 29, 30, 33, 35, 36, 38, 39, 41, 42, 44, 45, 47]', 1, false);
INSERT INTO public.card_profiles VALUES (32, 2, 'A40-2B', 24, 2048, 'time_slicing', 2, '[0, 4, 6, 10, 12, 16, 18, 22, 24, 28, 30, 34, 36, 40, 42, 46]', 1, false);
INSERT INTO public.card_profiles VALUES (33, 2, 'A40-4C', 12, 4096, 'time_slicing', 4, '[0, 8, 12, 20, 24, 32, 36, 44]', 16, false);
INSERT INTO public.card_profiles VALUES (34, 2, 'A40-6C', 8, 6144, 'time_slicing', 6, '[0, 6, 12, 18, 24, 30, 36, 42]', 16, false);
INSERT INTO public.card_profiles VALUES (35, 2, 'A40-8C', 6, 8192, 'time_slicing', 8, '[0, 16, 24, 40]', 16, false);
INSERT INTO public.card_profiles VALUES (36, 2, 'A40-12C', 4, 12288, 'time_slicing', 12, '[0, 12, 24, 36]', 16, false);
INSERT INTO public.card_profiles VALUES (37, 2, 'A40-16C', 3, 16384, 'time_slicing', 16, '[0, 32]', 16, false);
INSERT INTO public.card_profiles VALUES (38, 2, 'A40-24C', 2, 24576, 'time_slicing', 24, '[0, 24]', 16, false);
INSERT INTO public.card_profiles VALUES (39, 2, 'A40-48C', 1, 49152, 'time_slicing', 48, '[0]', 16, false);
INSERT INTO public.card_profiles VALUES (40, 2, 'A40-whole', 1, 49152, 'exclusive', NULL, '[]', NULL, false);
INSERT INTO public.card_profiles VALUES (41, 3, 'A40-1Q', 32, 1024, 'time_slicing', 1, '[0, 2, 3, 5, 6, 9, 11, 12, 14, 15, 17, 18, 20, 21, 23, 24, 26, 27, 29, 30, 33, 35, 36, 38, 39, 41, 42, 44, 45, 47]', 16, false);
INSERT INTO public.card_profiles VALUES (42, 3, 'A40-2Q', 24, 2048, 'time_slicing', 2, '[0, 4, 6, 10, 12, 16, 18, 22, 24, 28, 30, 34, 36, 40, 42, 46]', 16, false);
INSERT INTO public.card_profiles VALUES (43, 3, 'A40-3Q', 16, 3072, 'time_slicing', 3, '[0, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30, 33, 36, 39, 42, 45]', 16, false);
INSERT INTO public.card_profiles VALUES (44, 3, 'A40-4Q', 12, 4096, 'time_slicing', 4, '[0, 8, 12, 20, 24, 32, 36, 44]', 16, true);
INSERT INTO public.card_profiles VALUES (45, 3, 'A40-6Q', 8, 6144, 'time_slicing', 6, '[0, 6, 12, 18, 24, 30, 36, 42]', 16, false);
INSERT INTO public.card_profiles VALUES (46, 3, 'A40-8Q', 6, 8192, 'time_slicing', 8, '[0, 16, 24, 40]', 16, false);
INSERT INTO public.card_profiles VALUES (47, 3, 'A40-12Q', 4, 12288, 'time_slicing', 12, '[0, 12, 24, 36]', 16, true);
INSERT INTO public.card_profiles VALUES (48, 3, 'A40-16Q', 3, 16384, 'time_slicing', 16, '[0, 32]', 16, false);
INSERT INTO public.card_profiles VALUES (49, 3, 'A40-24Q', 2, 24576, 'time_slicing', 24, '[0, 24]', 16, false);
INSERT INTO public.card_profiles VALUES (50, 3, 'A40-48Q', 1, 49152, 'time_slicing', 48, '[0]', 16, false);
INSERT INTO public.card_profiles VALUES (51, 3, 'A40-1B', 32, 1024, 'time_slicing', 1, '[0, 2, 3, 5, 6, 9, 11, 12, 14, 15, 17, 18, 20, 21, 23, 24, 26, 27, 29, 30, 33, 35, 36, 38, 39, 41, 42, 44, 45, 47]', 1, false);
INSERT INTO public.card_profiles VALUES (52, 3, 'A40-2B', 24, 2048, 'time_slicing', 2, '[0, 4, 6, 10, 12, 16, 18, 22, 24, 28, 30, 34, 36, 40, 42, 46]', 1, false);
INSERT INTO public.card_profiles VALUES (53, 3, 'A40-4C', 12, 4096, 'time_slicing', 4, '[0, 8, 12, 20, 24, 32, 36, 44]', 16, false);
INSERT INTO public.card_profiles VALUES (54, 3, 'A40-6C', 8, 6144, 'time_slicing', 6, '[0, 6, 12, 18, 24, 30, 36, 42]', 16, false);
INSERT INTO public.card_profiles VALUES (55, 3, 'A40-8C', 6, 8192, 'time_slicing', 8, '[0, 16, 24, 40]', 16, false);
INSERT INTO public.card_profiles VALUES (56, 3, 'A40-12C', 4, 12288, 'time_slicing', 12, '[0, 12, 24, 36]', 16, false);
INSERT INTO public.card_profiles VALUES (57, 3, 'A40-16C', 3, 16384, 'time_slicing', 16, '[0, 32]', 16, false);
INSERT INTO public.card_profiles VALUES (58, 3, 'A40-24C', 2, 24576, 'time_slicing', 24, '[0, 24]', 16, false);
INSERT INTO public.card_profiles VALUES (59, 3, 'A40-48C', 1, 49152, 'time_slicing', 48, '[0]', 16, false);
INSERT INTO public.card_profiles VALUES (60, 3, 'A40-whole', 1, 49152, 'exclusive', NULL, '[]', NULL, false);
INSERT INTO public.card_profiles VALUES (61, 4, 'T4-1Q', 16, 1024, 'time_slicing', NULL, '[]', 16, false);
INSERT INTO public.card_profiles VALUES (62, 4, 'T4-2Q', 8, 2048, 'time_slicing', NULL, '[]', 16, false);
INSERT INTO public.card_profiles VALUES (63, 4, 'T4-4Q', 4, 4096, 'time_slicing', NULL, '[]', 16, false);
INSERT INTO public.card_profiles VALUES (64, 4, 'T4-8Q', 2, 8192, 'time_slicing', NULL, '[]', 16, false);
INSERT INTO public.card_profiles VALUES (65, 4, 'T4-16Q', 1, 16384, 'time_slicing', NULL, '[]', 16, true);
INSERT INTO public.card_profiles VALUES (66, 4, 'T4-1B', 16, 1024, 'time_slicing', NULL, '[]', 1, false);
INSERT INTO public.card_profiles VALUES (67, 4, 'T4-2B', 8, 2048, 'time_slicing', NULL, '[]', 1, false);
INSERT INTO public.card_profiles VALUES (68, 4, 'T4-4C', 4, 4096, 'time_slicing', NULL, '[]', 16, false);
INSERT INTO public.card_profiles VALUES (69, 4, 'T4-8C', 2, 8192, 'time_slicing', NULL, '[]', 16, false);
INSERT INTO public.card_profiles VALUES (70, 4, 'T4-16C', 1, 16384, 'time_slicing', NULL, '[]', 16, false);
INSERT INTO public.card_profiles VALUES (71, 4, 'T4-whole', 1, 16384, 'exclusive', NULL, '[]', NULL, false);
INSERT INTO public.card_samples VALUES (1, 1803884400, 0, NULL, 0, NULL, NULL);
INSERT INTO public.card_samples VALUES (1, 1803885300, 25, NULL, 12288, NULL, NULL);
INSERT INTO public.card_samples VALUES (1, 1803885360, 25, NULL, 12288, NULL, NULL);
INSERT INTO public.card_samples VALUES (1, 1803887040, 25, NULL, 12288, NULL, NULL);
INSERT INTO public.card_samples VALUES (1, 1803887100, 25, NULL, 12288, NULL, NULL);
INSERT INTO public.card_samples VALUES (1, 1803889740, 25, NULL, 12288, NULL, NULL);
INSERT INTO public.card_samples VALUES (2, 1803884400, 0, NULL, 0, NULL, NULL);
INSERT INTO public.card_samples VALUES (2, 1803885300, 0, NULL, 0, NULL, NULL);
INSERT INTO public.card_samples VALUES (2, 1803885360, 0, NULL, 0, NULL, NULL);
INSERT INTO public.card_samples VALUES (2, 1803887040, 0, NULL, 0, NULL, NULL);
INSERT INTO public.card_samples VALUES (2, 1803887100, 0, NULL, 0, NULL, NULL);
INSERT INTO public.card_samples VALUES (2, 1803889740, 0, NULL, 0, NULL, NULL);
INSERT INTO public.card_samples VALUES (3, 1803884400, 0, NULL, 0, NULL, NULL);
INSERT INTO public.card_samples VALUES (3, 1803885300, 0, NULL, 0, NULL, NULL);
INSERT INTO public.card_samples VALUES (3, 1803885360, 0, NULL, 0, NULL, NULL);
INSERT INTO public.card_samples VALUES (3, 1803887040, 0, NULL, 0, NULL, NULL);
INSERT INTO public.card_samples VALUES (3, 1803887100, 0, NULL, 0, NULL, NULL);
INSERT INTO public.card_samples VALUES (3, 1803889740, 0, NULL, 0, NULL, NULL);
INSERT INTO public.card_samples VALUES (4, 1803884400, 0, NULL, 0, NULL, NULL);
INSERT INTO public.card_samples VALUES (4, 1803885300, 0, NULL, 0, NULL, NULL);
INSERT INTO public.card_samples VALUES (4, 1803885360, 100, NULL, 16384, NULL, NULL);
INSERT INTO public.card_samples VALUES (4, 1803887040, 100, NULL, 16384, NULL, NULL);
INSERT INTO public.card_samples VALUES (4, 1803887100, 0, NULL, 0, NULL, NULL);
INSERT INTO public.card_samples VALUES (4, 1803889740, 0, NULL, 0, NULL, NULL);
INSERT INTO public.cards VALUES (1, 1, 'GPU-81bdec88-3305-5b9a-9583-91cf07ef5318', '0000:1b:00.0', 0, 'NVIDIA A40', 49152, 'simulated', true, true, false, false, NULL, NULL, 'time_slicing', NULL, NULL, NULL, NULL, NULL, false, NULL, '[]', NULL, NULL, NULL, NULL, '[]', '[]');
INSERT INTO public.cards VALUES (2, 1, 'GPU-87e4e9fe-09ba-5c6f-9abf-45ad77dfc144', '0000:3b:00.0', 1, 'NVIDIA A40', 49152, 'simulated', true, true, false, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, '[]', NULL, NULL, NULL, NULL, '[]', '[]');
INSERT INTO public.cards VALUES (3, 1, 'GPU-3447c174-2e21-5b33-9619-429afa6b042a', '0000:5b:00.0', 2, 'NVIDIA A40', 49152, 'simulated', true, true, false, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, '[]', NULL, NULL, NULL, NULL, '[]', '[]');
INSERT INTO public.cards VALUES (4, 2, 'GPU-eb2ff28c-5cbf-5e1b-8e1b-4f9d72e4160c', '0000:1b:00.0', 0, 'Tesla T4', 16384, 'simulated', true, true, false, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, '[]', NULL, NULL, NULL, NULL, '[]', '[]');
INSERT INTO public.categories VALUES (1, 'default', NULL, NULL, NULL);
INSERT INTO public.categories VALUES (2, 'art', 3, NULL, NULL);
INSERT INTO public.closed_days VALUES (1, '2027-05-01', 'Holiday');
INSERT INTO public.cluster_nodes VALUES (1, 3, 'batch-1', '2016-12-27 16:49:14.586125', '{"gpus": [{"model": "NVIDIA A40", "cards": 1, "vram_mib": 49152, "slices": {}, "simulated": true, "problem": null, "utilisation_percent": null, "celsius": null, "uncorrected_errors": null}], "cpus": 8, "memory_mib": null, "system": null, "software": null, "problem": null, "closed": null, "silent": false}', '2016-12-27 16:49:14.586125', '{"gpus": [{"model": "NVIDIA A40", "cards": 1, "vram_mib": 49152, "slices": {}, "simulated": true, "problem": null, "utilisation_percent": null, "celsius": null, "uncorrected_errors": null}], "cpus": 8, "memory_mib": null, "system": null, "software": null, "problem": null, "closed": null, "silent": false}');
INSERT INTO public.co_teaching VALUES (1, 6);
INSERT INTO public.console_visits VALUES ('visit', 1, 2, '2016-12-27 16:49:14.586125');
INSERT INTO public.courses VALUES (1, 'CAD', 5, 1, 1, 1, '2027-03-01 07:00:00.039869', NULL);
INSERT INTO public.deliveries VALUES (1, NULL, 1, NULL, NULL, 'test', 'A test from root.', NULL, 'pending', '2027-03-01 07:00:00.061732', '2027-03-01 07:00:00.061732', NULL, 0, '');
INSERT INTO public.deliveries VALUES (2, NULL, 1, NULL, NULL, 'node_joined', 'gpu-1 has joined the fleet lab. Confirm its address under Capacity, Fleets.', NULL, 'pending', '2027-03-01 07:00:00.063133', '2027-03-01 07:00:00.063133', NULL, 0, '');
INSERT INTO public.desktops VALUES (1, 'd1', 2, NULL, 1, NULL, 1, NULL, 'bios', 0, 0, true, false, false, 'ecbab71ac6dc', NULL, NULL, false, 1, 1, 'desktops', 256, 1, 'dcc68cb5-1e7e-4ad2-9171-53c3400e7ca4', true, false, 'running', '2016-12-27 16:48:57.051491', false, NULL, '2027-03-01 07:00:00.031324', NULL);
INSERT INTO public.desktops VALUES (2, 'd2', 3, NULL, 1, NULL, 1, NULL, 'bios', 0, 0, true, false, false, '0b1f44080139', NULL, NULL, false, 1, 1, 'desktops', 256, 1, '756c939d-d673-4309-86f0-5f6e985116d1', true, false, 'stopped', '2016-12-27 16:48:56.275002', false, NULL, '2027-03-01 07:00:00.031671', NULL);
INSERT INTO public.desktops VALUES (3, 'd3', 4, NULL, 1, NULL, 1, NULL, 'bios', 0, 0, true, false, false, '0db3c81a5c3e', NULL, NULL, false, 1, 1, 'desktops', 256, 1, '72044bc6-d272-4284-8452-896dcd5f1479', true, false, 'stopped', '2016-12-27 16:48:56.290904', false, NULL, '2027-03-01 07:00:00.031919', NULL);
INSERT INTO public.desktops VALUES (4, 'cad-s01', 7, 1, 1, NULL, 1, 1, 'bios', 0, 0, true, false, false, '1b929169e7df', NULL, NULL, false, 1, 1, 'desktops', 256, 1, 'a0dd44c4-1fc8-4692-8b1c-cdee39c8633c', true, false, 'stopped', '2016-12-27 16:49:07.200599', false, NULL, '2027-03-01 07:00:00.040253', NULL);
INSERT INTO public.desktops VALUES (5, 'cad-s02', 8, 1, 1, NULL, 1, 1, 'bios', 0, 0, true, false, false, '8cb8eb9ffb11', NULL, NULL, false, 1, 1, 'desktops', 256, 1, 'e6286ef6-149b-4913-8baf-03913ee67705', true, false, 'stopped', '2016-12-27 16:49:07.203749', false, NULL, '2027-03-01 07:00:00.040623', NULL);
INSERT INTO public.desktops VALUES (6, 'cad-s03', 9, 1, 1, NULL, 1, 1, 'bios', 0, 0, true, false, false, '494213e6e63e', NULL, NULL, false, 1, 1, 'desktops', 256, 1, '7823752b-b552-4d74-9be1-5257795fd294', true, false, 'stopped', '2016-12-27 16:49:07.216843', false, NULL, '2027-03-01 07:00:00.040938', NULL);
INSERT INTO public.desktops VALUES (7, 'small-u2', 3, NULL, 1, NULL, 2, 2, 'bios', 0, 0, true, false, false, 'bca85145ca94', NULL, NULL, false, 3, 1, 'desktops', 256, 1, '59a6b685-74f2-4acf-920f-9e5c9116965d', true, false, 'stopped', '2016-12-27 16:49:05.45659', false, NULL, '2027-03-01 07:00:00.064894', NULL);
INSERT INTO public.desktops VALUES (8, 'small-u3', 4, NULL, 1, NULL, 2, 2, 'bios', 0, 0, true, false, false, '9de288a26b1f', NULL, NULL, false, 3, 1, 'desktops', 256, 1, '31f3bdbd-e745-4fa0-96ca-2f92ffd789c3', true, false, 'stopped', '2016-12-27 16:49:00.588893', false, NULL, '2027-03-01 07:00:00.065372', NULL);
INSERT INTO public.desktops VALUES (9, 'small-t2', 6, NULL, 1, NULL, 2, 2, 'bios', 0, 0, true, false, false, '48eb181ac537', NULL, NULL, false, 3, 1, 'desktops', 256, 1, 'fecf3290-685f-48c3-a1e1-c4220507afa9', true, false, 'stopped', '2016-12-27 16:49:00.595383', false, NULL, '2027-03-01 07:00:00.06581', NULL);
INSERT INTO public.events VALUES (1, '2027-03-01 07:00:00.025632', NULL, NULL, NULL, 'Changed the site''s settings', '{"timezone": ["UTC", "Europe/Madrid"], "allow_short_notice": [false, true]}');
INSERT INTO public.events VALUES (2, '2027-03-01 07:00:00.025974', NULL, NULL, NULL, 'Created the node fleet lab', '{}');
INSERT INTO public.events VALUES (3, '2027-03-01 07:00:00.026228', NULL, NULL, NULL, 'Added the node node-1', '{}');
INSERT INTO public.events VALUES (4, '2027-03-01 07:00:00.028515', NULL, NULL, 1, 'Created the user root', '{"role": ["user", "admin"]}');
INSERT INTO public.events VALUES (5, '2027-03-01 07:00:00.028681', NULL, NULL, 2, 'Created the user u1', '{}');
INSERT INTO public.events VALUES (6, '2027-03-01 07:00:00.028764', NULL, NULL, 3, 'Created the user u2', '{}');
INSERT INTO public.events VALUES (7, '2027-03-01 07:00:00.028914', NULL, NULL, 4, 'Created the user u3', '{}');
INSERT INTO public.events VALUES (8, '2027-03-01 07:00:00.029046', NULL, NULL, 5, 'Created the user t1', '{"name": ["", "Teacher 1"], "role": ["user", "teacher"]}');
INSERT INTO public.events VALUES (9, '2027-03-01 07:00:00.029148', NULL, NULL, 6, 'Created the user t2', '{"name": ["", "Teacher 2"], "role": ["user", "teacher"]}');
INSERT INTO public.events VALUES (10, '2027-03-01 07:00:00.029526', NULL, NULL, 7, 'Created the user s01', '{"groups": [[], ["cad"]]}');
INSERT INTO public.events VALUES (11, '2027-03-01 07:00:00.029701', NULL, NULL, 8, 'Created the user s02', '{"groups": [[], ["cad"]]}');
INSERT INTO public.events VALUES (12, '2027-03-01 07:00:00.029881', NULL, NULL, 9, 'Created the user s03', '{"groups": [[], ["cad"]]}');
INSERT INTO public.events VALUES (13, '2027-03-01 07:00:00.030329', NULL, NULL, NULL, 'Changed the rule “default”', '{"forbid_time": [180, 0], "max_time": [120, 600]}');
INSERT INTO public.events VALUES (14, '2027-03-01 07:00:00.030511', NULL, NULL, NULL, 'Created the rule “teaching”', '{"share": [[], ["Teachers"]]}');
INSERT INTO public.events VALUES (15, '2027-03-01 07:00:00.031479', NULL, NULL, NULL, 'Created the desktop d1 for u1', '{}');
INSERT INTO public.events VALUES (16, '2027-03-01 07:00:00.031714', NULL, NULL, NULL, 'Created the desktop d2 for u2', '{}');
INSERT INTO public.events VALUES (17, '2027-03-01 07:00:00.031984', NULL, NULL, NULL, 'Created the desktop d3 for u3', '{}');
INSERT INTO public.events VALUES (18, '2027-03-01 07:00:00.032385', NULL, NULL, 10, 'Created the user boss', '{"role": ["user", "manager"]}');
INSERT INTO public.events VALUES (19, '2027-03-01 07:00:00.032643', NULL, NULL, NULL, 'Created the template CAD', '{}');
INSERT INTO public.events VALUES (20, '2027-03-01 07:00:00.032835', NULL, NULL, NULL, 'Declared the storage pool p', '{"nodes": [[], ["node-1"]]}');
INSERT INTO public.events VALUES (21, '2027-03-01 07:00:00.032977', NULL, NULL, NULL, 'Added version 1 of CAD, from v', '{}');
INSERT INTO public.events VALUES (22, '2027-03-01 07:00:00.033462', NULL, NULL, 1, 'Set the password of root', '{}');
INSERT INTO public.events VALUES (23, '2027-03-01 07:00:00.033635', NULL, NULL, 2, 'Set the password of u1', '{}');
INSERT INTO public.events VALUES (24, '2027-03-01 07:00:00.033741', NULL, NULL, 2, 'Created an API token for u1', '{}');
INSERT INTO public.events VALUES (25, '2027-03-01 07:00:00.035502', 2, 1, 2, 'Booked d1, Mon 1 Mar, 08:00–11:00', '{}');
INSERT INTO public.events VALUES (26, '2027-03-01 07:00:00.036336', 2, 2, 2, 'Booked d1, Mon 1 Mar, 14:00–15:00', '{}');
INSERT INTO public.events VALUES (27, '2027-03-01 07:00:00.03645', NULL, NULL, 3, 'Created an API token for u2', '{}');
INSERT INTO public.events VALUES (28, '2027-03-01 07:00:00.036768', 3, 3, 3, 'Booked d2, Mon 1 Mar, 16:00–17:00', '{}');
INSERT INTO public.events VALUES (29, '2027-03-01 07:00:00.037374', 3, 3, 3, 'Cancelled the booking.', '{}');
INSERT INTO public.events VALUES (30, '2027-03-01 07:00:00.037572', NULL, NULL, 5, 'Created an API token for t1', '{}');
INSERT INTO public.events VALUES (31, '2027-03-01 07:00:00.039953', 5, NULL, 5, 'Created the class CAD', '{}');
INSERT INTO public.events VALUES (32, '2027-03-01 07:00:00.040433', NULL, NULL, NULL, 'Created the desktop cad-s01 for s01', '{}');
INSERT INTO public.events VALUES (33, '2027-03-01 07:00:00.040729', NULL, NULL, NULL, 'Created the desktop cad-s02 for s02', '{}');
INSERT INTO public.events VALUES (34, '2027-03-01 07:00:00.040984', NULL, NULL, NULL, 'Created the desktop cad-s03 for s03', '{}');
INSERT INTO public.events VALUES (35, '2027-03-01 07:00:00.041924', 5, 4, 7, 'Booked cad-s01, Tue 2 Mar, 09:00–11:00', '{}');
INSERT INTO public.events VALUES (36, '2027-03-01 07:00:00.042313', 5, 5, 8, 'Booked cad-s02, Tue 2 Mar, 09:00–11:00', '{}');
INSERT INTO public.events VALUES (37, '2027-03-01 07:00:00.042384', 5, 6, 9, 'Booked cad-s03, Tue 2 Mar, 09:00–11:00', '{}');
INSERT INTO public.events VALUES (38, '2027-03-01 07:00:00.043217', 5, 7, 7, 'Booked cad-s01, Tue 9 Mar, 09:00–11:00', '{}');
INSERT INTO public.events VALUES (39, '2027-03-01 07:00:00.043369', 5, 8, 8, 'Booked cad-s02, Tue 9 Mar, 09:00–11:00', '{}');
INSERT INTO public.events VALUES (40, '2027-03-01 07:00:00.043441', 5, 9, 9, 'Booked cad-s03, Tue 9 Mar, 09:00–11:00', '{}');
INSERT INTO public.events VALUES (41, '2027-03-01 07:00:00.043687', 5, NULL, 5, 'CAD is booked for 2 dates, the first on Tue 2 Mar, 09:00–11:00 (Europe/Madrid)', '{}');
INSERT INTO public.events VALUES (42, '2027-03-01 07:00:00.044784', 2, 10, 2, 'Booked d1, Tue 2 Mar, 18:00–19:00', '{}');
INSERT INTO public.events VALUES (43, '2027-03-01 07:00:00.045308', 2, 11, 2, 'Booked d1, Tue 9 Mar, 18:00–19:00', '{}');
INSERT INTO public.events VALUES (44, '2027-03-01 07:00:00.045556', 2, NULL, 2, 'd1 is booked for 2 dates, the first on Tue 2 Mar, 18:00–19:00 (Europe/Madrid)', '{}');
INSERT INTO public.events VALUES (45, '2027-03-01 07:00:00.052866', NULL, 1, 2, 'The session began', '{}');
INSERT INTO public.events VALUES (46, '2027-03-01 07:00:00.054062', NULL, NULL, 1, 'Created an API token for root', '{}');
INSERT INTO public.events VALUES (47, '2027-03-01 07:00:00.054696', 1, NULL, NULL, 'Planned maintenance for NVIDIA A40 #2 on node-1, Mon 1 Mar, 20:00–21:00', '{}');
INSERT INTO public.events VALUES (48, '2027-03-01 07:00:00.055171', 1, NULL, NULL, 'Created the pool “spare”', '{"name": [null, "spare"]}');
INSERT INTO public.events VALUES (49, '2027-03-01 07:00:00.058825', 1, NULL, NULL, 'Closed the site on 2027-05-01', '{}');
INSERT INTO public.events VALUES (50, '2027-03-01 07:00:00.059006', 1, NULL, NULL, 'Mapped the directory group “staff”', '{"role": [null, "teacher"]}');
INSERT INTO public.events VALUES (51, '2027-03-01 07:00:00.059451', 1, NULL, NULL, 'Changed the LDAP settings', '{"secret": ["(hidden)", "(changed)"], "bind_dn": ["", "cn=search"]}');
INSERT INTO public.events VALUES (52, '2027-03-01 07:00:00.060311', 1, NULL, NULL, 'Added version 2 of CAD, from upload', '{}');
INSERT INTO public.events VALUES (53, '2027-03-01 07:00:00.060895', 1, NULL, 1, 'Made an address for the calendar feed “My bookings”', '{}');
INSERT INTO public.events VALUES (54, '2027-03-01 07:00:00.061173', 2, NULL, 2, 'Made an address for the calendar feed “My bookings”', '{}');
INSERT INTO public.events VALUES (55, '2027-03-01 07:00:00.061359', 1, NULL, NULL, 'Added the webhook “chat” to chat.test', '{}');
INSERT INTO public.events VALUES (56, '2027-03-01 07:00:00.062253', 1, NULL, NULL, 'Made a join token for the fleet lab', '{}');
INSERT INTO public.events VALUES (57, '2027-03-01 07:00:00.062558', 1, NULL, NULL, 'Made a join token for the fleet lab', '{}');
INSERT INTO public.events VALUES (58, '2027-03-01 07:00:00.063055', NULL, NULL, NULL, 'gpu-1 has joined the fleet lab. Confirm its address under Capacity, Fleets.', '{}');
INSERT INTO public.events VALUES (59, '2027-03-01 07:00:00.063583', NULL, NULL, NULL, 'Added the node node-2', '{}');
INSERT INTO public.events VALUES (60, '2027-03-01 07:00:00.064035', NULL, NULL, 2, 'Changed the user u1', '{"name": ["", "\u00c0lex N\u00fa\u00f1ez"], "email": ["", "u1@campus.test"]}');
INSERT INTO public.events VALUES (61, '2027-03-01 07:00:00.064169', NULL, NULL, NULL, 'Changed the desktop limits of art', '{"max_desktops": [null, 3]}');
INSERT INTO public.events VALUES (62, '2027-03-01 07:00:00.064554', NULL, NULL, NULL, 'Declared the storage pool shared', '{"nodes": [[], ["node-1", "node-2"]]}');
INSERT INTO public.events VALUES (63, '2027-03-01 07:00:00.06507', NULL, NULL, NULL, 'Created the desktop small-u2 for u2', '{}');
INSERT INTO public.events VALUES (64, '2027-03-01 07:00:00.06546', NULL, NULL, NULL, 'Created the desktop small-u3 for u3', '{}');
INSERT INTO public.events VALUES (65, '2027-03-01 07:00:00.065982', NULL, NULL, NULL, 'Created the desktop small-t2 for t2', '{}');
INSERT INTO public.events VALUES (66, '2027-03-01 07:00:00.066361', 1, NULL, NULL, 'Changed the e-mail settings', '{"enabled": [false, true], "secret": ["(hidden)", "(changed)"], "host": ["", "mail.test"], "username": ["", "a"], "sender": ["", "site@campus.test"], "site_url": ["", "https://site.test"]}');
INSERT INTO public.events VALUES (67, '2027-03-01 07:00:00.06683', 1, NULL, NULL, 'Changed the OpenID Connect settings', '{"secret": ["(hidden)", "(changed)"], "issuer": ["", "https://id.test"]}');
INSERT INTO public.events VALUES (68, '2027-03-01 07:00:00.066983', 1, NULL, NULL, 'Changed the site''s settings', '{"grace_seconds": [120, 90], "sample_days": [7, 30]}');
INSERT INTO public.events VALUES (69, '2027-03-01 07:00:00.068996', 2, NULL, 2, 'Changed their time zone', '{"timezone": [null, "America/New_York"]}');
INSERT INTO public.events VALUES (70, '2027-03-01 07:00:00.069365', 5, NULL, 5, 'Changed the class CAD', '{"teachers": [["t1"], ["t1", "t2"]]}');
INSERT INTO public.events VALUES (71, '2027-03-01 07:00:00.069889', 1, NULL, NULL, 'Created the slurm fleet cluster', '{}');
INSERT INTO public.events VALUES (72, '2027-03-01 07:00:00.074871', 3, 12, 3, 'Booked small-u2, Mon 1 Mar, 08:15–08:45', '{}');
INSERT INTO public.events VALUES (73, '2027-03-01 07:00:00.075092', NULL, NULL, 4, 'Created an API token for u3', '{}');
INSERT INTO public.events VALUES (74, '2027-03-01 07:00:00.07726', 4, 13, 4, 'Joined the waiting list for small-u3, Mon 1 Mar, 08:15–08:45', '{}');
INSERT INTO public.events VALUES (75, '2027-03-01 07:00:00.078666', 3, 14, 3, 'Booked small-u2, Mon 1 Mar, 13:00–14:00', '{}');
INSERT INTO public.events VALUES (76, '2027-03-01 07:00:00.078872', NULL, NULL, 6, 'Created an API token for t2', '{}');
INSERT INTO public.events VALUES (77, '2027-03-01 07:00:00.080168', NULL, 14, 3, 'Displaced. A booking of higher priority needed it.', '{}');
INSERT INTO public.events VALUES (78, '2027-03-01 07:00:00.080446', 6, 15, 6, 'Booked small-t2, Mon 1 Mar, 13:00–14:00', '{}');
INSERT INTO public.events VALUES (79, '2027-03-01 07:00:00.083708', 4, 16, 4, 'Joined the waiting list for small-u3, Mon 1 Mar, 13:00–14:00', '{}');
INSERT INTO public.events VALUES (80, '2027-03-01 07:15:00.003871', NULL, 12, 3, 'The session began', '{}');
INSERT INTO public.events VALUES (81, '2027-03-01 07:44:00.005239', NULL, 12, 3, 'The session ended', '{}');
INSERT INTO public.events VALUES (82, '2027-03-01 07:45:00.000344', NULL, 13, 4, 'No seat freed up in time.', '{}');
INSERT INTO public.events VALUES (83, '2027-03-01 08:29:00.014674', NULL, NULL, 1, 'Set the password of root', '{}');
INSERT INTO public.events VALUES (84, '2027-03-01 08:29:00.039777', NULL, NULL, 2, 'Set the password of u1', '{}');
INSERT INTO public.events VALUES (85, '2027-03-01 08:29:00.040007', 5, NULL, 5, 'Made an address for the calendar feed “CAD”', '{}');
INSERT INTO public.events VALUES (86, '2027-03-01 08:29:00.041122', NULL, NULL, 10, 'Created an API token for boss', '{}');
INSERT INTO public.events VALUES (87, '2027-03-01 08:29:00.041213', NULL, NULL, 7, 'Created an API token for s01', '{}');
INSERT INTO public.events VALUES (88, '2027-03-01 08:29:00.041333', 1, NULL, NULL, 'Made a join token for the fleet lab', '{}');
INSERT INTO public.feed_versions VALUES ('booking-1', 'fd7b69cfb7cd86bf072a42f92173c7aa242141cda24ca5c643e5e02b708bbd37', 0, '2027-03-01 08:29:00.042147');
INSERT INTO public.feed_versions VALUES ('booking-10', '1d601f8fa0f63f80000dc8d515fc8c7525d94f41f610fa9355f44f92c42cb437', 0, '2027-03-01 08:29:00.042147');
INSERT INTO public.feed_versions VALUES ('booking-11', '8f2c883b99148b81c19cdd688d807c548240f9a8f8d8eec99f5bd568f1411662', 0, '2027-03-01 08:29:00.042147');
INSERT INTO public.feed_versions VALUES ('booking-2', '82a119c6d1a91d2eb33735da50c4cf8037019ce5cbb7da44f211333234e68275', 0, '2027-03-01 08:29:00.042147');
INSERT INTO public.feed_versions VALUES ('meeting-1', '15986620cc5fc63753c2cb78afe2e770e73ad50f95b31a0fee1e65ae78e8dac6', 0, '2027-03-01 08:29:00.042729');
INSERT INTO public.feed_versions VALUES ('meeting-2', '060ae0926e20b2eb5867258c729555f6b219fced4fa8ddffc8c1e465a2bc616a', 0, '2027-03-01 08:29:00.042729');
INSERT INTO public.feeds VALUES (1, 1, NULL, '87ea13484d629b4bee2b094b1b6d2b36e374b6829a2a6628ece35955376c9ea1', '2027-03-01 07:00:00.060893');
INSERT INTO public.feeds VALUES (2, 2, NULL, '7b6dca30e2459416bca8405e5618c5227b3f7bc0f65764328a3bd00674bd82d6', '2027-03-01 07:00:00.061171');
INSERT INTO public.feeds VALUES (3, 5, 1, 'a2d55ee5a68c01d32b7762c879cc09db03d2cca8f2ea41b1d23e00dd11108836', '2027-03-01 08:29:00.040005');
INSERT INTO public.fleets VALUES (1, 'lab', 'node', '["desktops", "training", "serving", "environments"]', NULL, '', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fleets VALUES (2, 'default', 'node', '["desktops", "training", "serving", "environments"]', NULL, '', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.fleets VALUES (3, 'cluster', 'slurm', '["training", "serving", "environments"]', NULL, '', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.foreign_domains VALUES (1, 2, 'ef3e1b3d-b38a-42d2-ba7b-e37beaa8ff11', 'made-by-hand', 4096, 2, false);
INSERT INTO public.foreign_domains VALUES (2, 1, 'ef3e1b3d-b38a-42d2-ba7b-e37beaa8ff11', 'made-by-hand', 4096, 2, false);
INSERT INTO public.gpu_devices VALUES (1, '22d18e0f-ca92-4a02-bcc1-35f94e7d8042', 1, 1, 'A40-12Q', NULL, 'attached', NULL);
INSERT INTO public.gpu_devices VALUES (2, '0112a6c8-0f91-4c9b-82e9-671186fb17cf', 4, 12, 'T4-16Q', NULL, 'removed', NULL);
INSERT INTO public.gpu_sessions VALUES (1, 1, '2027-03-01 07:00:00.052844', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false);
INSERT INTO public.gpu_sessions VALUES (2, 12, '2027-03-01 07:15:00.00387', '2027-03-01 07:44:00.00523', 'time_up', 1740, NULL, NULL, NULL, NULL, NULL, false);
INSERT INTO public.group_mappings VALUES (1, 'staff', 'teacher', NULL, NULL);
INSERT INTO public.groups VALUES (1, 'cad');
INSERT INTO public.heartbeats VALUES ('scheduler', '2027-03-01 08:29:00.040052', '2016-12-27 16:49:14.586125');
INSERT INTO public.identities VALUES (4, 'https://id.test', '1234', '{}');
INSERT INTO public.image_copies VALUES (1, 1, 1, 1, 'v', true, 'ready', NULL, 0);
INSERT INTO public.image_copies VALUES (2, 2, 1, 1, 'bookables-8fb2123e-template-2-v2.img', false, 'uploading', NULL, 0);
INSERT INTO public.integrations VALUES ('ldap', false, '{"ca_certificate": "", "url": "", "start_tls": true, "bind_dn": "cn=search", "people_base": "", "people_filter": "(objectClass=person)", "groups_base": "", "username_attribute": "uid", "id_attribute": "entryUUID", "name_attribute": "cn", "email_attribute": "mail"}', 'gAAAAABrLp56a1kkUn5-WoNvm2walDFpH5ZCFmKbbT1bJgMoVR82hhd3nfITyjejrTnMWTnuocBdrvsLnHIX16bZDHm-5DUbrcrocj7xGoHK5xrOulaRkHU=');
INSERT INTO public.integrations VALUES ('mail', true, '{"ca_certificate": "", "host": "mail.test", "port": 587, "security": "starttls", "username": "a", "sender": "site@campus.test", "site_url": "https://site.test"}', 'gAAAAABrLp57QjSlJp5ePct4wCI1q7ivIyS0UItcywv_FzsKRu8dxSCwIicOFzrCOOoO7T2nXxX7QGizkZWX6KQIrIxrJoKpSQ4e-Amxgv_i49kKo3gf70A=');
INSERT INTO public.integrations VALUES ('oidc', false, '{"ca_certificate": "", "issuer": "https://id.test", "client_id": "", "label": "your campus account", "scopes": "openid profile email", "username_claim": "preferred_username", "groups_claim": "groups"}', 'gAAAAABrLp57qM2bwl58lfihJJQfzvSQQ59M-wFMmDP3_ls3bbIQW2ehr434hsTX9oYz8tgcF-FYcmWzdCuqvjb948sgDrZX3A==');
INSERT INTO public.join_tokens VALUES (1, 1, 'a5c26e7371e610d61175afa20e554a95dbea1b6e9dfd31d4923d562e8edd8f3c', '2027-03-01 08:00:00.06218', true);
INSERT INTO public.join_tokens VALUES (2, 1, 'f238448c087c56aef18cc229fd4e6e39a0d68bdb0ea9a8a2341f18fd8521619b', '2027-03-01 08:00:00.062549', false);
INSERT INTO public.join_tokens VALUES (3, 1, '91d75150102b637944e240cce6951760359318c6f5355aff17fe32088c7d0c81', '2027-03-01 09:29:00.041325', false);
INSERT INTO public.meetings VALUES (1, 1, '2027-03-02 08:00:00', '2027-03-02 10:00:00', 0, NULL, '2027-03-01 08:29:00.000104', '[]');
INSERT INTO public.meetings VALUES (2, 1, '2027-03-09 08:00:00', '2027-03-09 10:00:00', 0, NULL, NULL, '[]');
INSERT INTO public.meetings VALUES (3, 2, '2027-03-02 17:00:00', '2027-03-02 18:00:00', 0, NULL, NULL, '[]');
INSERT INTO public.meetings VALUES (4, 2, '2027-03-09 17:00:00', '2027-03-09 18:00:00', 0, NULL, NULL, '[]');
INSERT INTO public.memberships VALUES (7, 1);
INSERT INTO public.memberships VALUES (8, 1);
INSERT INTO public.memberships VALUES (9, 1);
INSERT INTO public.nodes VALUES (1, 'node-1', 2, 'simulated', '[{"model": "NVIDIA A40", "profiles": ["A40-12Q", "A40-4Q"]}, {"model": "NVIDIA A40", "profiles": ["A40-12Q", "A40-4Q"]}, {"model": "NVIDIA A40", "profiles": ["A40-12Q", "A40-4Q"]}]', NULL, '[]', '[]', NULL, true, false, NULL, NULL, NULL, false, NULL, 524288, NULL, '2027-03-01 08:29:00.004184', '2016-12-27 16:49:07.412566', '2016-12-27 16:48:51.585447', '{"gpus": [{"model": "NVIDIA A40", "cards": 1, "vram_mib": 49152, "slices": {}, "simulated": true, "problem": null, "utilisation_percent": null, "celsius": null, "uncorrected_errors": null}, {"model": "NVIDIA A40", "cards": 1, "vram_mib": 49152, "slices": {}, "simulated": true, "problem": null, "utilisation_percent": null, "celsius": null, "uncorrected_errors": null}, {"model": "NVIDIA A40", "cards": 1, "vram_mib": 49152, "slices": {}, "simulated": true, "problem": null, "utilisation_percent": null, "celsius": null, "uncorrected_errors": null}], "cpus": null, "memory_mib": 524288, "system": null, "software": null, "problem": null, "closed": null, "silent": false}', NULL);
INSERT INTO public.nodes VALUES (2, 'node-2', 2, 'simulated', '[{"model": "Tesla T4", "profiles": ["T4-16Q"]}]', NULL, '[]', '[]', NULL, true, false, NULL, NULL, NULL, false, NULL, 524288, NULL, '2027-03-01 08:29:00.006309', '2016-12-27 16:49:07.837514', '2016-12-27 16:48:59.064415', '{"gpus": [{"model": "Tesla T4", "cards": 1, "vram_mib": 16384, "slices": {}, "simulated": true, "problem": null, "utilisation_percent": null, "celsius": null, "uncorrected_errors": null}], "cpus": null, "memory_mib": 524288, "system": null, "software": null, "problem": null, "closed": null, "silent": false}', NULL);
INSERT INTO public.notices VALUES (1, 5, NULL, 'confirmed', 'CAD is booked for 2 dates, the first on Tue 2 Mar, 09:00–11:00 (Europe/Madrid).', '2027-03-01 07:00:00.043702', NULL);
INSERT INTO public.notices VALUES (2, 7, NULL, 'confirmed', 'CAD is booked for 2 dates, the first on Tue 2 Mar, 09:00–11:00 (Europe/Madrid).', '2027-03-01 07:00:00.043765', NULL);
INSERT INTO public.notices VALUES (3, 8, NULL, 'confirmed', 'CAD is booked for 2 dates, the first on Tue 2 Mar, 09:00–11:00 (Europe/Madrid).', '2027-03-01 07:00:00.043767', NULL);
INSERT INTO public.notices VALUES (4, 9, NULL, 'confirmed', 'CAD is booked for 2 dates, the first on Tue 2 Mar, 09:00–11:00 (Europe/Madrid).', '2027-03-01 07:00:00.043768', NULL);
INSERT INTO public.notices VALUES (5, 2, NULL, 'confirmed', 'd1 is booked for 2 dates, the first on Tue 2 Mar, 18:00–19:00 (Europe/Madrid).', '2027-03-01 07:00:00.045562', NULL);
INSERT INTO public.notices VALUES (6, 1, NULL, 'node_joined', 'gpu-1 has joined the fleet lab. Confirm its address under Capacity, Fleets.', '2027-03-01 07:00:00.063197', NULL);
INSERT INTO public.notices VALUES (7, 6, NULL, 'class', 'You now teach CAD.', '2027-03-01 07:00:00.069367', NULL);
INSERT INTO public.notices VALUES (8, 3, 14, 'displaced', 'Your booking of small-u2, Mon 1 Mar, 13:00–14:00, has lost its seat. A booking of higher priority needed it. It comes back by itself if a seat frees up. The nearest time that works is Mon 1 Mar, 12:00–13:00. Also free: Mon 1 Mar, 14:00–15:00; Mon 1 Mar, 11:30–12:30.', '2027-03-01 07:00:00.080276', NULL);
INSERT INTO public.notices VALUES (9, 4, 13, 'missed', 'You were waiting for small-u3, Mon 1 Mar, 08:15–08:45, and no seat freed up in time.', '2027-03-01 07:45:00.000359', NULL);
INSERT INTO public.plans VALUES (1, 3, NULL, '2027-03-01 19:00:00', '2027-03-01 20:00:00', '', 'e67cfdf02aeda4b20b5fb443d207f0f1');
INSERT INTO public.pool_members VALUES (1, 1, 1, '2027-03-01 08:29:00.003445', NULL, 270553174016, 82374258688, '["v"]');
INSERT INTO public.pool_members VALUES (2, 2, 1, '2027-03-01 08:29:00.004728', NULL, 270553174016, 82374258688, '[]');
INSERT INTO public.pool_members VALUES (3, 2, 2, '2027-03-01 08:29:00.006138', NULL, 270553174016, 82375503872, '[]');
INSERT INTO public.refused_requests VALUES (1, 8, 'T4-16Q', 1, '2027-03-01 07:15:00', '2027-03-01 07:45:00', '2027-03-01 07:00:00.075936');
INSERT INTO public.refused_requests VALUES (2, 8, 'T4-16Q', 1, '2027-03-01 12:00:00', '2027-03-01 13:00:00', '2027-03-01 07:00:00.081896');
INSERT INTO public.resources VALUES (1, 'A40-12Q', 'A40-12Q', '', 'default', NULL, 4);
INSERT INTO public.resources VALUES (2, 'A40-4Q', 'A40-4Q', '', 'default', NULL, 5);
INSERT INTO public.resources VALUES (3, 'T4-16Q', 'T4-16Q', '', 'default', NULL, 9);
INSERT INTO public.rules VALUES (1, 'default', 'For everyone who has no other rule.', 'default', 1, 0, 600, 1000, true, 0, NULL, NULL, NULL, NULL, NULL, NULL, 1, NULL);
INSERT INTO public.rules VALUES (2, 'admins', 'For admins.', 'default', 999, 1500, 1440, 1000, true, 0, NULL, NULL, NULL, NULL, NULL, NULL, 2, NULL);
INSERT INTO public.rules VALUES (3, 'teaching', '', 'default', 500, 0, 600, 1000, false, 0, NULL, NULL, NULL, NULL, NULL, NULL, 6, NULL);
INSERT INTO public.seats VALUES (1, 1, 1, NULL);
INSERT INTO public.seats VALUES (2, 2, 1, NULL);
INSERT INTO public.seats VALUES (3, 3, 1, NULL);
INSERT INTO public.seats VALUES (4, 4, 1, NULL);
INSERT INTO public.seats VALUES (5, 5, 1, NULL);
INSERT INTO public.seats VALUES (6, 6, 1, NULL);
INSERT INTO public.seats VALUES (7, 7, 1, NULL);
INSERT INTO public.seats VALUES (8, 8, 1, NULL);
INSERT INTO public.seats VALUES (9, 9, 1, NULL);
INSERT INTO public.seats VALUES (10, 10, 1, NULL);
INSERT INTO public.seats VALUES (11, 11, 1, NULL);
INSERT INTO public.seats VALUES (12, 12, 4, NULL);
INSERT INTO public.seats VALUES (13, 14, 4, NULL);
INSERT INTO public.seats VALUES (14, 15, 4, NULL);
INSERT INTO public.series VALUES (1, 1, NULL, 'Europe/Madrid');
INSERT INTO public.series VALUES (2, NULL, 1, 'Europe/Madrid');
INSERT INTO public.session_samples VALUES (1, 1803889740, 42.5, NULL);
INSERT INTO public.share_entries VALUES (1, 1, 'everyone', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.share_entries VALUES (2, 2, 'role', 'admin', NULL, NULL, NULL, NULL);
INSERT INTO public.share_entries VALUES (3, 3, 'everyone', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.share_entries VALUES (4, 4, 'everyone', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.share_entries VALUES (5, 5, 'everyone', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.share_entries VALUES (6, 6, 'role', 'teacher', NULL, NULL, NULL, NULL);
INSERT INTO public.share_entries VALUES (7, 7, 'everyone', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.share_entries VALUES (8, 9, 'everyone', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.share_lists VALUES (1);
INSERT INTO public.share_lists VALUES (2);
INSERT INTO public.share_lists VALUES (3);
INSERT INTO public.share_lists VALUES (4);
INSERT INTO public.share_lists VALUES (5);
INSERT INTO public.share_lists VALUES (6);
INSERT INTO public.share_lists VALUES (7);
INSERT INTO public.share_lists VALUES (8);
INSERT INTO public.share_lists VALUES (9);
INSERT INTO public.sign_in_attempts VALUES (1, 'u2', '127.0.0.1', '2016-12-27 16:49:08.383818');
INSERT INTO public.sign_ins VALUES (1, 1, 'ea935615e23483347273576bfc27ae980717602a99cd7b44c0ef8924b73b1293', '2017-01-10 16:49:09.566923');
INSERT INTO public.site VALUES (1, '8fb2123e', 'Europe/Madrid', true, 90, 60, 5, 2048, '46, 48, 54, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143-150, 155, 156, 158', '13, 31, 43', 30, false);
INSERT INTO public.storage_pools VALUES (1, 'p', false);
INSERT INTO public.storage_pools VALUES (2, 'shared', true);
INSERT INTO public.tasks VALUES (1, 'inspect', 'pending', NULL, NULL, NULL, NULL, 1, NULL, '2027-03-01 07:00:00.028096', '2027-03-01 08:29:05.004459', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (2, 'create_desktop', 'done', NULL, 1, NULL, NULL, 1, NULL, '2027-03-01 07:00:00.031477', '2027-03-01 07:00:00.031477', '2027-03-01 07:00:00.046625', NULL, NULL, '2027-03-01 07:00:00.049057', 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (3, 'create_desktop', 'done', NULL, 2, NULL, NULL, 1, NULL, '2027-03-01 07:00:00.031713', '2027-03-01 07:00:00.037437', '2027-03-01 07:00:00.046752', NULL, NULL, '2027-03-01 07:00:00.049679', 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (4, 'create_desktop', 'done', NULL, 3, NULL, NULL, 1, NULL, '2027-03-01 07:00:00.031982', '2027-03-01 07:00:00.031982', '2027-03-01 07:00:00.046812', NULL, NULL, '2027-03-01 07:00:00.049759', 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (5, 'read_pools', 'pending', NULL, NULL, NULL, NULL, 1, NULL, '2027-03-01 07:00:00.064468', '2027-03-01 08:34:00.004793', '2027-03-01 07:00:00.047678', NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 2);
INSERT INTO public.tasks VALUES (6, 'copy_image', 'done', NULL, NULL, NULL, 1, 1, NULL, '2027-03-01 07:00:00.033148', '2027-03-01 07:00:00.050943', '2027-03-01 07:00:00.046475', NULL, NULL, '2027-03-01 07:00:00.051519', 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (7, 'prepare', 'done', 1, 1, 1, NULL, 1, NULL, '2027-03-01 07:00:00.03547', '2027-03-01 07:00:00.03547', '2027-03-01 07:00:00.047676', NULL, NULL, '2027-03-01 07:00:00.050016', 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (8, 'attach', 'done', 1, 1, NULL, NULL, 1, NULL, '2027-03-01 07:00:00.03547', '2027-03-01 07:00:00.053166', '2027-03-01 07:00:00.052868', NULL, NULL, '2027-03-01 07:00:00.053278', 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (9, 'start', 'done', 1, 1, NULL, NULL, 1, NULL, '2027-03-01 07:00:00.03547', '2027-03-01 07:00:00.053166', '2027-03-01 07:00:00.053424', NULL, NULL, '2027-03-01 07:00:00.053685', 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (10, 'warn', 'pending', 1, 1, NULL, NULL, NULL, NULL, '2027-03-01 09:45:00', '2027-03-01 09:45:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (11, 'warn', 'pending', 1, 1, NULL, NULL, NULL, NULL, '2027-03-01 09:55:00', '2027-03-01 09:55:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (12, 'stop', 'pending', 1, 1, NULL, NULL, 1, NULL, '2027-03-01 09:58:30', '2027-03-01 09:58:30', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (13, 'detach', 'pending', 1, 1, NULL, NULL, 1, NULL, '2027-03-01 09:59:45', '2027-03-01 09:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (14, 'release', 'pending', 1, 1, 1, NULL, 1, NULL, '2027-03-01 09:59:45', '2027-03-01 09:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (15, 'prepare', 'pending', 2, 1, 1, NULL, 1, NULL, '2027-03-01 12:58:00', '2027-03-01 12:58:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (16, 'attach', 'pending', 2, 1, NULL, NULL, 1, NULL, '2027-03-01 13:00:00', '2027-03-01 13:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (17, 'start', 'pending', 2, 1, NULL, NULL, 1, NULL, '2027-03-01 13:00:00', '2027-03-01 13:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (18, 'warn', 'pending', 2, 1, NULL, NULL, NULL, NULL, '2027-03-01 13:45:00', '2027-03-01 13:45:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (19, 'warn', 'pending', 2, 1, NULL, NULL, NULL, NULL, '2027-03-01 13:55:00', '2027-03-01 13:55:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (20, 'stop', 'pending', 2, 1, NULL, NULL, 1, NULL, '2027-03-01 13:58:30', '2027-03-01 13:58:30', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (21, 'detach', 'pending', 2, 1, NULL, NULL, 1, NULL, '2027-03-01 13:59:45', '2027-03-01 13:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (22, 'release', 'pending', 2, 1, 1, NULL, 1, NULL, '2027-03-01 13:59:45', '2027-03-01 13:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (23, 'prepare', 'skipped', 3, 2, 1, NULL, 1, NULL, '2027-03-01 14:58:00', '2027-03-01 14:58:00', NULL, NULL, NULL, '2027-03-01 07:00:00.037241', 0, NULL, 'The booking is cancelled.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (24, 'attach', 'skipped', 3, 2, NULL, NULL, 1, NULL, '2027-03-01 15:00:00', '2027-03-01 15:00:00', NULL, NULL, NULL, '2027-03-01 07:00:00.037241', 0, NULL, 'The booking is cancelled.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (25, 'start', 'skipped', 3, 2, NULL, NULL, 1, NULL, '2027-03-01 15:00:00', '2027-03-01 15:00:00', NULL, NULL, NULL, '2027-03-01 07:00:00.037241', 0, NULL, 'The booking is cancelled.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (26, 'warn', 'skipped', 3, 2, NULL, NULL, NULL, NULL, '2027-03-01 15:45:00', '2027-03-01 15:45:00', NULL, NULL, NULL, '2027-03-01 07:00:00.037242', 0, NULL, 'The booking is cancelled.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (27, 'warn', 'skipped', 3, 2, NULL, NULL, NULL, NULL, '2027-03-01 15:55:00', '2027-03-01 15:55:00', NULL, NULL, NULL, '2027-03-01 07:00:00.037242', 0, NULL, 'The booking is cancelled.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (28, 'stop', 'skipped', 3, 2, NULL, NULL, 1, NULL, '2027-03-01 15:58:00', '2027-03-01 15:58:00', NULL, NULL, NULL, '2027-03-01 07:00:00.037242', 0, NULL, 'The booking is cancelled.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (29, 'detach', 'skipped', 3, 2, NULL, NULL, 1, NULL, '2027-03-01 15:59:45', '2027-03-01 15:59:45', NULL, NULL, NULL, '2027-03-01 07:00:00.037242', 0, NULL, 'The booking is cancelled.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (30, 'release', 'skipped', 3, 2, 1, NULL, 1, NULL, '2027-03-01 15:59:45', '2027-03-01 15:59:45', NULL, NULL, NULL, '2027-03-01 07:00:00.037374', 0, NULL, 'Not needed.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (31, 'create_desktop', 'done', NULL, 4, NULL, NULL, 1, NULL, '2027-03-01 07:00:00.040319', '2027-03-01 07:00:00.040319', '2027-03-01 07:00:00.046872', NULL, NULL, '2027-03-01 07:00:00.049839', 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (32, 'create_desktop', 'done', NULL, 5, NULL, NULL, 1, NULL, '2027-03-01 07:00:00.040727', '2027-03-01 07:00:00.040727', '2027-03-01 07:00:00.046993', NULL, NULL, '2027-03-01 07:00:00.049898', 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (33, 'create_desktop', 'done', NULL, 6, NULL, NULL, 1, NULL, '2027-03-01 07:00:00.040983', '2027-03-01 07:00:00.040983', '2027-03-01 07:00:00.047052', NULL, NULL, '2027-03-01 07:00:00.050015', 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (34, 'prepare', 'pending', 4, 4, 1, NULL, 1, NULL, '2027-03-02 07:58:00', '2027-03-02 07:58:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (35, 'attach', 'pending', 4, 4, NULL, NULL, 1, NULL, '2027-03-02 08:00:00', '2027-03-02 08:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (36, 'start', 'pending', 4, 4, NULL, NULL, 1, NULL, '2027-03-02 08:00:00', '2027-03-02 08:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (37, 'warn', 'pending', 4, 4, NULL, NULL, NULL, NULL, '2027-03-02 09:45:00', '2027-03-02 09:45:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (38, 'warn', 'pending', 4, 4, NULL, NULL, NULL, NULL, '2027-03-02 09:55:00', '2027-03-02 09:55:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (39, 'stop', 'pending', 4, 4, NULL, NULL, 1, NULL, '2027-03-02 09:58:30', '2027-03-02 09:58:30', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (40, 'detach', 'pending', 4, 4, NULL, NULL, 1, NULL, '2027-03-02 09:59:45', '2027-03-02 09:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (41, 'release', 'pending', 4, 4, 1, NULL, 1, NULL, '2027-03-02 09:59:45', '2027-03-02 09:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (42, 'prepare', 'pending', 5, 5, 1, NULL, 1, NULL, '2027-03-02 07:58:00', '2027-03-02 07:58:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (43, 'attach', 'pending', 5, 5, NULL, NULL, 1, NULL, '2027-03-02 08:00:00', '2027-03-02 08:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (44, 'start', 'pending', 5, 5, NULL, NULL, 1, NULL, '2027-03-02 08:00:00', '2027-03-02 08:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (45, 'warn', 'pending', 5, 5, NULL, NULL, NULL, NULL, '2027-03-02 09:45:00', '2027-03-02 09:45:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (46, 'warn', 'pending', 5, 5, NULL, NULL, NULL, NULL, '2027-03-02 09:55:00', '2027-03-02 09:55:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (47, 'stop', 'pending', 5, 5, NULL, NULL, 1, NULL, '2027-03-02 09:58:30', '2027-03-02 09:58:30', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (48, 'detach', 'pending', 5, 5, NULL, NULL, 1, NULL, '2027-03-02 09:59:45', '2027-03-02 09:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (49, 'release', 'pending', 5, 5, 1, NULL, 1, NULL, '2027-03-02 09:59:45', '2027-03-02 09:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (50, 'prepare', 'pending', 6, 6, 1, NULL, 1, NULL, '2027-03-02 07:58:00', '2027-03-02 07:58:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (51, 'attach', 'pending', 6, 6, NULL, NULL, 1, NULL, '2027-03-02 08:00:00', '2027-03-02 08:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (52, 'start', 'pending', 6, 6, NULL, NULL, 1, NULL, '2027-03-02 08:00:00', '2027-03-02 08:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (53, 'warn', 'pending', 6, 6, NULL, NULL, NULL, NULL, '2027-03-02 09:45:00', '2027-03-02 09:45:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (54, 'warn', 'pending', 6, 6, NULL, NULL, NULL, NULL, '2027-03-02 09:55:00', '2027-03-02 09:55:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (55, 'stop', 'pending', 6, 6, NULL, NULL, 1, NULL, '2027-03-02 09:58:30', '2027-03-02 09:58:30', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (56, 'detach', 'pending', 6, 6, NULL, NULL, 1, NULL, '2027-03-02 09:59:45', '2027-03-02 09:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (57, 'release', 'pending', 6, 6, 1, NULL, 1, NULL, '2027-03-02 09:59:45', '2027-03-02 09:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (58, 'prepare', 'pending', 7, 4, 1, NULL, 1, NULL, '2027-03-09 07:58:00', '2027-03-09 07:58:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (59, 'attach', 'pending', 7, 4, NULL, NULL, 1, NULL, '2027-03-09 08:00:00', '2027-03-09 08:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (60, 'start', 'pending', 7, 4, NULL, NULL, 1, NULL, '2027-03-09 08:00:00', '2027-03-09 08:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (61, 'warn', 'pending', 7, 4, NULL, NULL, NULL, NULL, '2027-03-09 09:45:00', '2027-03-09 09:45:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (62, 'warn', 'pending', 7, 4, NULL, NULL, NULL, NULL, '2027-03-09 09:55:00', '2027-03-09 09:55:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (63, 'stop', 'pending', 7, 4, NULL, NULL, 1, NULL, '2027-03-09 09:58:30', '2027-03-09 09:58:30', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (64, 'detach', 'pending', 7, 4, NULL, NULL, 1, NULL, '2027-03-09 09:59:45', '2027-03-09 09:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (65, 'release', 'pending', 7, 4, 1, NULL, 1, NULL, '2027-03-09 09:59:45', '2027-03-09 09:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (66, 'prepare', 'pending', 8, 5, 1, NULL, 1, NULL, '2027-03-09 07:58:00', '2027-03-09 07:58:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (67, 'attach', 'pending', 8, 5, NULL, NULL, 1, NULL, '2027-03-09 08:00:00', '2027-03-09 08:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (68, 'start', 'pending', 8, 5, NULL, NULL, 1, NULL, '2027-03-09 08:00:00', '2027-03-09 08:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (69, 'warn', 'pending', 8, 5, NULL, NULL, NULL, NULL, '2027-03-09 09:45:00', '2027-03-09 09:45:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (70, 'warn', 'pending', 8, 5, NULL, NULL, NULL, NULL, '2027-03-09 09:55:00', '2027-03-09 09:55:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (71, 'stop', 'pending', 8, 5, NULL, NULL, 1, NULL, '2027-03-09 09:58:30', '2027-03-09 09:58:30', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (72, 'detach', 'pending', 8, 5, NULL, NULL, 1, NULL, '2027-03-09 09:59:45', '2027-03-09 09:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (73, 'release', 'pending', 8, 5, 1, NULL, 1, NULL, '2027-03-09 09:59:45', '2027-03-09 09:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (74, 'prepare', 'pending', 9, 6, 1, NULL, 1, NULL, '2027-03-09 07:58:00', '2027-03-09 07:58:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (75, 'attach', 'pending', 9, 6, NULL, NULL, 1, NULL, '2027-03-09 08:00:00', '2027-03-09 08:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (76, 'start', 'pending', 9, 6, NULL, NULL, 1, NULL, '2027-03-09 08:00:00', '2027-03-09 08:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (77, 'warn', 'pending', 9, 6, NULL, NULL, NULL, NULL, '2027-03-09 09:45:00', '2027-03-09 09:45:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (78, 'warn', 'pending', 9, 6, NULL, NULL, NULL, NULL, '2027-03-09 09:55:00', '2027-03-09 09:55:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (79, 'stop', 'pending', 9, 6, NULL, NULL, 1, NULL, '2027-03-09 09:58:30', '2027-03-09 09:58:30', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (80, 'detach', 'pending', 9, 6, NULL, NULL, 1, NULL, '2027-03-09 09:59:45', '2027-03-09 09:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (81, 'release', 'pending', 9, 6, 1, NULL, 1, NULL, '2027-03-09 09:59:45', '2027-03-09 09:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (82, 'prepare', 'pending', 10, 1, 1, NULL, 1, NULL, '2027-03-02 16:58:00', '2027-03-02 16:58:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (83, 'attach', 'pending', 10, 1, NULL, NULL, 1, NULL, '2027-03-02 17:00:00', '2027-03-02 17:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (84, 'start', 'pending', 10, 1, NULL, NULL, 1, NULL, '2027-03-02 17:00:00', '2027-03-02 17:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (85, 'warn', 'pending', 10, 1, NULL, NULL, NULL, NULL, '2027-03-02 17:45:00', '2027-03-02 17:45:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (86, 'warn', 'pending', 10, 1, NULL, NULL, NULL, NULL, '2027-03-02 17:55:00', '2027-03-02 17:55:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (87, 'stop', 'pending', 10, 1, NULL, NULL, 1, NULL, '2027-03-02 17:58:30', '2027-03-02 17:58:30', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (88, 'detach', 'pending', 10, 1, NULL, NULL, 1, NULL, '2027-03-02 17:59:45', '2027-03-02 17:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (89, 'release', 'pending', 10, 1, 1, NULL, 1, NULL, '2027-03-02 17:59:45', '2027-03-02 17:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (90, 'prepare', 'pending', 11, 1, 1, NULL, 1, NULL, '2027-03-09 16:58:00', '2027-03-09 16:58:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (91, 'attach', 'pending', 11, 1, NULL, NULL, 1, NULL, '2027-03-09 17:00:00', '2027-03-09 17:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (92, 'start', 'pending', 11, 1, NULL, NULL, 1, NULL, '2027-03-09 17:00:00', '2027-03-09 17:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (93, 'warn', 'pending', 11, 1, NULL, NULL, NULL, NULL, '2027-03-09 17:45:00', '2027-03-09 17:45:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (94, 'warn', 'pending', 11, 1, NULL, NULL, NULL, NULL, '2027-03-09 17:55:00', '2027-03-09 17:55:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (95, 'stop', 'pending', 11, 1, NULL, NULL, 1, NULL, '2027-03-09 17:58:30', '2027-03-09 17:58:30', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (96, 'detach', 'pending', 11, 1, NULL, NULL, 1, NULL, '2027-03-09 17:59:45', '2027-03-09 17:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (97, 'release', 'pending', 11, 1, 1, NULL, 1, NULL, '2027-03-09 17:59:45', '2027-03-09 17:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (98, 'measure', 'pending', NULL, NULL, NULL, NULL, 1, NULL, '2027-03-01 07:00:00.050439', '2027-03-01 08:29:30.003046', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (99, 'inspect', 'pending', NULL, NULL, NULL, NULL, 2, NULL, '2027-03-01 07:00:00.063957', '2027-03-01 08:29:14', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (100, 'read_pools', 'pending', NULL, NULL, NULL, NULL, 2, NULL, '2027-03-01 07:00:00.064552', '2027-03-01 08:34:00.006261', '2027-03-01 07:00:00.070737', NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (101, 'create_desktop', 'done', NULL, 7, NULL, NULL, 2, NULL, '2027-03-01 07:00:00.065068', '2027-03-01 07:00:00.065068', '2027-03-01 07:00:00.070517', NULL, NULL, '2027-03-01 07:00:00.071191', 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (102, 'create_desktop', 'done', NULL, 8, NULL, NULL, 2, NULL, '2027-03-01 07:00:00.065458', '2027-03-01 07:00:00.065458', '2027-03-01 07:00:00.070624', NULL, NULL, '2027-03-01 07:00:00.071249', 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (103, 'create_desktop', 'done', NULL, 9, NULL, NULL, 2, NULL, '2027-03-01 07:00:00.065981', '2027-03-01 07:00:00.065981', '2027-03-01 07:00:00.070682', NULL, NULL, '2027-03-01 07:00:00.071281', 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (104, 'measure', 'pending', NULL, NULL, NULL, NULL, 2, NULL, '2027-03-01 07:00:00.071557', '2027-03-01 08:29:14', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (105, 'prepare', 'done', 12, 7, 4, NULL, 2, NULL, '2027-03-01 07:13:00', '2027-03-01 07:13:00', '2027-03-01 07:15:00.002196', NULL, NULL, '2027-03-01 07:15:00.003079', 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (106, 'attach', 'done', 12, 7, NULL, NULL, 2, NULL, '2027-03-01 07:15:00', '2027-03-01 07:15:00.003991', '2027-03-01 07:15:00.003872', NULL, NULL, '2027-03-01 07:15:00.004126', 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (107, 'start', 'done', 12, 7, NULL, NULL, 2, NULL, '2027-03-01 07:15:00', '2027-03-01 07:15:00.003991', '2027-03-01 07:15:00.00425', NULL, NULL, '2027-03-01 07:15:00.004391', 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (108, 'warn', 'skipped', 12, 7, NULL, NULL, NULL, NULL, '2027-03-01 07:30:00', '2027-03-01 07:44:00.004603', NULL, NULL, NULL, '2027-03-01 07:44:00.005238', 0, NULL, 'Not needed.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (109, 'warn', 'skipped', 12, 7, NULL, NULL, NULL, NULL, '2027-03-01 07:40:00', '2027-03-01 07:44:00.004603', NULL, NULL, NULL, '2027-03-01 07:44:00.005238', 0, NULL, 'Not needed.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (110, 'stop', 'done', 12, 7, NULL, NULL, 2, NULL, '2027-03-01 07:43:30', '2027-03-01 07:43:30', '2027-03-01 07:44:00.002958', '2027-03-01 07:44:00.003574', NULL, '2027-03-01 07:44:00.003786', 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (111, 'detach', 'done', 12, 7, NULL, NULL, 2, NULL, '2027-03-01 07:44:00.003691', '2027-03-01 07:44:00.003691', '2027-03-01 07:44:00.004283', NULL, NULL, '2027-03-01 07:44:00.00455', 0, NULL, NULL, NULL, NULL, 1);
INSERT INTO public.tasks VALUES (112, 'release', 'done', 12, 7, 4, NULL, 2, NULL, '2027-03-01 07:44:00.004489', '2027-03-01 07:44:00.004603', '2027-03-01 07:44:00.004899', NULL, NULL, '2027-03-01 07:44:00.005241', 0, NULL, NULL, NULL, NULL, 2);
INSERT INTO public.tasks VALUES (113, 'prepare', 'skipped', 14, 7, 4, NULL, 2, NULL, '2027-03-01 11:58:00', '2027-03-01 11:58:00', NULL, NULL, NULL, '2027-03-01 07:00:00.080165', 0, NULL, 'The booking is displaced.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (114, 'attach', 'skipped', 14, 7, NULL, NULL, 2, NULL, '2027-03-01 12:00:00', '2027-03-01 12:00:00', NULL, NULL, NULL, '2027-03-01 07:00:00.080166', 0, NULL, 'The booking is displaced.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (115, 'start', 'skipped', 14, 7, NULL, NULL, 2, NULL, '2027-03-01 12:00:00', '2027-03-01 12:00:00', NULL, NULL, NULL, '2027-03-01 07:00:00.080166', 0, NULL, 'The booking is displaced.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (116, 'warn', 'skipped', 14, 7, NULL, NULL, NULL, NULL, '2027-03-01 12:45:00', '2027-03-01 12:45:00', NULL, NULL, NULL, '2027-03-01 07:00:00.080166', 0, NULL, 'The booking is displaced.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (117, 'warn', 'skipped', 14, 7, NULL, NULL, NULL, NULL, '2027-03-01 12:55:00', '2027-03-01 12:55:00', NULL, NULL, NULL, '2027-03-01 07:00:00.080167', 0, NULL, 'The booking is displaced.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (118, 'stop', 'skipped', 14, 7, NULL, NULL, 2, NULL, '2027-03-01 12:58:30', '2027-03-01 12:58:30', NULL, NULL, NULL, '2027-03-01 07:00:00.080167', 0, NULL, 'The booking is displaced.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (119, 'detach', 'skipped', 14, 7, NULL, NULL, 2, NULL, '2027-03-01 12:59:45', '2027-03-01 12:59:45', NULL, NULL, NULL, '2027-03-01 07:00:00.080167', 0, NULL, 'The booking is displaced.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (120, 'release', 'skipped', 14, 7, 4, NULL, 2, NULL, '2027-03-01 12:59:45', '2027-03-01 12:59:45', NULL, NULL, NULL, '2027-03-01 07:00:00.080168', 0, NULL, 'Not needed.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (121, 'notify', 'done', 14, 7, NULL, NULL, NULL, NULL, '2027-03-01 07:00:00.080276', '2027-03-01 07:00:00.080276', '2027-03-01 07:00:00.080276', NULL, NULL, '2027-03-01 07:00:00.080276', 0, NULL, 'Your booking of small-u2, Mon 1 Mar, 13:00–14:00, has lost its seat. A booking of higher priority needed it. It comes back by itself if a seat frees up.', NULL, NULL, 0);
INSERT INTO public.tasks VALUES (122, 'prepare', 'pending', 15, 9, 4, NULL, 2, NULL, '2027-03-01 11:58:00', '2027-03-01 11:58:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (123, 'attach', 'pending', 15, 9, NULL, NULL, 2, NULL, '2027-03-01 12:00:00', '2027-03-01 12:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (124, 'start', 'pending', 15, 9, NULL, NULL, 2, NULL, '2027-03-01 12:00:00', '2027-03-01 12:00:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (125, 'warn', 'pending', 15, 9, NULL, NULL, NULL, NULL, '2027-03-01 12:45:00', '2027-03-01 12:45:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (126, 'warn', 'pending', 15, 9, NULL, NULL, NULL, NULL, '2027-03-01 12:55:00', '2027-03-01 12:55:00', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (127, 'stop', 'pending', 15, 9, NULL, NULL, 2, NULL, '2027-03-01 12:58:30', '2027-03-01 12:58:30', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (128, 'detach', 'pending', 15, 9, NULL, NULL, 2, NULL, '2027-03-01 12:59:45', '2027-03-01 12:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (129, 'release', 'pending', 15, 9, 4, NULL, 2, NULL, '2027-03-01 12:59:45', '2027-03-01 12:59:45', NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tasks VALUES (130, 'notify', 'done', 13, 8, NULL, NULL, NULL, NULL, '2027-03-01 07:45:00.000359', '2027-03-01 07:45:00.000359', '2027-03-01 07:45:00.000359', NULL, NULL, '2027-03-01 07:45:00.000359', 0, NULL, 'You were waiting for small-u3, Mon 1 Mar, 08:15–08:45, and no seat freed up in time.', NULL, NULL, 0);
INSERT INTO public.tasks VALUES (131, 'check_seat', 'done', 4, 4, NULL, NULL, 1, NULL, '2027-03-01 08:29:00.00033', '2027-03-01 08:29:00.00033', NULL, NULL, NULL, '2027-03-01 08:29:00.005366', 0, NULL, 'It can start.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (132, 'check_seat', 'done', 5, 5, NULL, NULL, 1, NULL, '2027-03-01 08:29:00.000544', '2027-03-01 08:29:00.000544', NULL, NULL, NULL, '2027-03-01 08:29:00.005368', 0, NULL, 'It can start.', NULL, NULL, 1);
INSERT INTO public.tasks VALUES (133, 'check_seat', 'done', 6, 6, NULL, NULL, 1, NULL, '2027-03-01 08:29:00.000641', '2027-03-01 08:29:00.000641', NULL, NULL, NULL, '2027-03-01 08:29:00.005369', 0, NULL, 'It can start.', NULL, NULL, 1);
INSERT INTO public.template_versions VALUES (1, 2, 1, '', 'pool', 'v', 'ready', NULL, 65536, 65536, 'raw', '[]', NULL, NULL, '2027-03-01 07:00:00.032911');
INSERT INTO public.template_versions VALUES (2, 2, 2, '', 'upload', 'upload', 'uploading', NULL, 4096, NULL, NULL, '[]', NULL, 1, '2027-03-01 07:00:00.060234');
INSERT INTO public.templates VALUES (1, 'Tiny guest', 'Boots in seconds, and shows its name and PCI devices.', NULL, true, 'tiny', 'bios', NULL, 256, 1, NULL, NULL, '[]', 3, NULL);
INSERT INTO public.templates VALUES (2, 'CAD', '', NULL, false, 'linux', 'bios', NULL, 4096, 2, NULL, NULL, '[]', 7, NULL);
INSERT INTO public.uploads VALUES (1, 1, 'roster', 'roster.csv', '\x757365726e616d652c6e616d650a7330342c53747564656e7420340a', '{"encoding": null, "replace_groups": false, "campus": false}', '2016-12-27 18:49:13.533748');
INSERT INTO public.users VALUES (1, 'root', '', '', 'admin', 1, 'pbkdf2:sha256:1$Gg1IX1jaV5MyCNF2$93782062c06fe6e57fcbb36b409abeed9248ff0c905a8c6d5d523a80924891d6', NULL, 'null', true, false, '[]', 30);
INSERT INTO public.users VALUES (2, 'u1', 'Àlex Núñez', 'u1@campus.test', 'user', 1, 'scrypt:32768:8:1$0UbJCtISSvA44XSr$0b890d91af8db23762620ec4d8b0f3c862e5d43822abb50a41af10ae9c766bfae2e39ac17872fa7a83c576cfeeb35919457c5f65610ea3477bbf178a765a9a3f', 'America/New_York', 'null', true, false, '[]', 30);
INSERT INTO public.users VALUES (3, 'u2', '', '', 'user', 1, NULL, NULL, 'null', true, false, '[]', 30);
INSERT INTO public.users VALUES (4, 'u3', '', '', 'user', 1, NULL, NULL, 'null', true, false, '[]', 30);
INSERT INTO public.users VALUES (5, 't1', 'Teacher 1', '', 'teacher', 1, NULL, NULL, 'null', true, false, '[]', 30);
INSERT INTO public.users VALUES (6, 't2', 'Teacher 2', '', 'teacher', 1, NULL, NULL, 'null', true, false, '[]', 30);
INSERT INTO public.users VALUES (7, 's01', '', '', 'user', 1, NULL, NULL, 'null', true, false, '[]', 30);
INSERT INTO public.users VALUES (8, 's02', '', '', 'user', 1, NULL, NULL, 'null', true, false, '[]', 30);
INSERT INTO public.users VALUES (9, 's03', '', '', 'user', 1, NULL, NULL, 'null', true, false, '[]', 30);
INSERT INTO public.users VALUES (10, 'boss', '', '', 'manager', 2, NULL, NULL, 'null', true, false, '[]', 30);
INSERT INTO public.webhooks VALUES (1, 'chat', 'gAAAAABrLp56kvmln4ejf3Wl9gcGv96oH5C2dC5xt5uL_DBNDbA5r2HUAaFAuaQy2wBCaW5hR7O9k1YVTX-5QXC_lCwvtew_CcbvdNMlOMJ2vhGSfdgKQGY=', 'gAAAAABrLp56Fe_X6vITS1rm-wBDh8dMBY7XKaooPalEFf6zBd_2vf4u08mTetmMaRf-9tu-g-f88LVDWyMru3Xf798C5-8CaEFcjSZt8yEjnTqLs0GamEe-VyUbhdvh2O8pXUS-qLDzpsuKWfKYfhnLmipytnBkQg==');
SELECT pg_catalog.setval('public.agents_id_seq', 2, false);
SELECT pg_catalog.setval('public.api_tokens_id_seq', 9, false);
SELECT pg_catalog.setval('public.bookings_id_seq', 17, false);
SELECT pg_catalog.setval('public.card_pools_id_seq', 2, false);
SELECT pg_catalog.setval('public.card_profiles_id_seq', 72, false);
SELECT pg_catalog.setval('public.cards_id_seq', 5, false);
SELECT pg_catalog.setval('public.categories_id_seq', 3, false);
SELECT pg_catalog.setval('public.closed_days_id_seq', 2, false);
SELECT pg_catalog.setval('public.cluster_nodes_id_seq', 2, false);
SELECT pg_catalog.setval('public.courses_id_seq', 2, false);
SELECT pg_catalog.setval('public.deliveries_id_seq', 3, false);
SELECT pg_catalog.setval('public.desktops_id_seq', 10, false);
SELECT pg_catalog.setval('public.events_id_seq', 89, false);
SELECT pg_catalog.setval('public.feeds_id_seq', 4, false);
SELECT pg_catalog.setval('public.fleets_id_seq', 4, false);
SELECT pg_catalog.setval('public.foreign_domains_id_seq', 3, false);
SELECT pg_catalog.setval('public.gpu_devices_id_seq', 3, false);
SELECT pg_catalog.setval('public.gpu_sessions_id_seq', 3, false);
SELECT pg_catalog.setval('public.group_mappings_id_seq', 2, false);
SELECT pg_catalog.setval('public.groups_id_seq', 2, false);
SELECT pg_catalog.setval('public.image_copies_id_seq', 3, false);
SELECT pg_catalog.setval('public.join_tokens_id_seq', 4, false);
SELECT pg_catalog.setval('public.meetings_id_seq', 5, false);
SELECT pg_catalog.setval('public.nodes_id_seq', 3, false);
SELECT pg_catalog.setval('public.notices_id_seq', 10, false);
SELECT pg_catalog.setval('public.plans_id_seq', 2, false);
SELECT pg_catalog.setval('public.pool_members_id_seq', 4, false);
SELECT pg_catalog.setval('public.refused_requests_id_seq', 3, false);
SELECT pg_catalog.setval('public.resources_id_seq', 4, false);
SELECT pg_catalog.setval('public.rules_id_seq', 4, false);
SELECT pg_catalog.setval('public.seats_id_seq', 15, false);
SELECT pg_catalog.setval('public.series_id_seq', 3, false);
SELECT pg_catalog.setval('public.share_entries_id_seq', 9, false);
SELECT pg_catalog.setval('public.share_lists_id_seq', 10, false);
SELECT pg_catalog.setval('public.sign_in_attempts_id_seq', 2, false);
SELECT pg_catalog.setval('public.sign_ins_id_seq', 2, false);
SELECT pg_catalog.setval('public.site_id_seq', 2, false);
SELECT pg_catalog.setval('public.storage_pools_id_seq', 3, false);
SELECT pg_catalog.setval('public.tasks_id_seq', 134, false);
SELECT pg_catalog.setval('public.template_versions_id_seq', 3, false);
SELECT pg_catalog.setval('public.templates_id_seq', 3, false);
SELECT pg_catalog.setval('public.uploads_id_seq', 2, false);
SELECT pg_catalog.setval('public.users_id_seq', 11, false);
SELECT pg_catalog.setval('public.webhooks_id_seq', 2, false);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.agents
    ADD CONSTRAINT pk_agents PRIMARY KEY (id);
ALTER TABLE ONLY public.api_tokens
    ADD CONSTRAINT pk_api_tokens PRIMARY KEY (id);
ALTER TABLE ONLY public.bookings
    ADD CONSTRAINT pk_bookings PRIMARY KEY (id);
ALTER TABLE ONLY public.capacity_samples
    ADD CONSTRAINT pk_capacity_samples PRIMARY KEY (quarter, model);
ALTER TABLE ONLY public.card_pools
    ADD CONSTRAINT pk_card_pools PRIMARY KEY (id);
ALTER TABLE ONLY public.card_profiles
    ADD CONSTRAINT pk_card_profiles PRIMARY KEY (id);
ALTER TABLE ONLY public.card_samples
    ADD CONSTRAINT pk_card_samples PRIMARY KEY (card_id, at);
ALTER TABLE ONLY public.cards
    ADD CONSTRAINT pk_cards PRIMARY KEY (id);
ALTER TABLE ONLY public.categories
    ADD CONSTRAINT pk_categories PRIMARY KEY (id);
ALTER TABLE ONLY public.closed_days
    ADD CONSTRAINT pk_closed_days PRIMARY KEY (id);
ALTER TABLE ONLY public.cluster_nodes
    ADD CONSTRAINT pk_cluster_nodes PRIMARY KEY (id);
ALTER TABLE ONLY public.co_teaching
    ADD CONSTRAINT pk_co_teaching PRIMARY KEY (course_id, user_id);
ALTER TABLE ONLY public.console_visits
    ADD CONSTRAINT pk_console_visits PRIMARY KEY (key);
ALTER TABLE ONLY public.courses
    ADD CONSTRAINT pk_courses PRIMARY KEY (id);
ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT pk_deliveries PRIMARY KEY (id);
ALTER TABLE ONLY public.desktops
    ADD CONSTRAINT pk_desktops PRIMARY KEY (id);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT pk_events PRIMARY KEY (id);
ALTER TABLE ONLY public.feed_versions
    ADD CONSTRAINT pk_feed_versions PRIMARY KEY (key);
ALTER TABLE ONLY public.feeds
    ADD CONSTRAINT pk_feeds PRIMARY KEY (id);
ALTER TABLE ONLY public.fleets
    ADD CONSTRAINT pk_fleets PRIMARY KEY (id);
ALTER TABLE ONLY public.foreign_domains
    ADD CONSTRAINT pk_foreign_domains PRIMARY KEY (id);
ALTER TABLE ONLY public.gpu_devices
    ADD CONSTRAINT pk_gpu_devices PRIMARY KEY (id);
ALTER TABLE ONLY public.gpu_sessions
    ADD CONSTRAINT pk_gpu_sessions PRIMARY KEY (id);
ALTER TABLE ONLY public.group_mappings
    ADD CONSTRAINT pk_group_mappings PRIMARY KEY (id);
ALTER TABLE ONLY public.groups
    ADD CONSTRAINT pk_groups PRIMARY KEY (id);
ALTER TABLE ONLY public.heartbeats
    ADD CONSTRAINT pk_heartbeats PRIMARY KEY (part);
ALTER TABLE ONLY public.identities
    ADD CONSTRAINT pk_identities PRIMARY KEY (user_id);
ALTER TABLE ONLY public.image_copies
    ADD CONSTRAINT pk_image_copies PRIMARY KEY (id);
ALTER TABLE ONLY public.integrations
    ADD CONSTRAINT pk_integrations PRIMARY KEY (kind);
ALTER TABLE ONLY public.join_tokens
    ADD CONSTRAINT pk_join_tokens PRIMARY KEY (id);
ALTER TABLE ONLY public.meetings
    ADD CONSTRAINT pk_meetings PRIMARY KEY (id);
ALTER TABLE ONLY public.memberships
    ADD CONSTRAINT pk_memberships PRIMARY KEY (user_id, group_id);
ALTER TABLE ONLY public.nodes
    ADD CONSTRAINT pk_nodes PRIMARY KEY (id);
ALTER TABLE ONLY public.notices
    ADD CONSTRAINT pk_notices PRIMARY KEY (id);
ALTER TABLE ONLY public.plans
    ADD CONSTRAINT pk_plans PRIMARY KEY (id);
ALTER TABLE ONLY public.pool_members
    ADD CONSTRAINT pk_pool_members PRIMARY KEY (id);
ALTER TABLE ONLY public.refused_requests
    ADD CONSTRAINT pk_refused_requests PRIMARY KEY (id);
ALTER TABLE ONLY public.resources
    ADD CONSTRAINT pk_resources PRIMARY KEY (id);
ALTER TABLE ONLY public.rules
    ADD CONSTRAINT pk_rules PRIMARY KEY (id);
ALTER TABLE ONLY public.seats
    ADD CONSTRAINT pk_seats PRIMARY KEY (id);
ALTER TABLE ONLY public.series
    ADD CONSTRAINT pk_series PRIMARY KEY (id);
ALTER TABLE ONLY public.session_samples
    ADD CONSTRAINT pk_session_samples PRIMARY KEY (booking_id, at);
ALTER TABLE ONLY public.share_entries
    ADD CONSTRAINT pk_share_entries PRIMARY KEY (id);
ALTER TABLE ONLY public.share_lists
    ADD CONSTRAINT pk_share_lists PRIMARY KEY (id);
ALTER TABLE ONLY public.sign_in_attempts
    ADD CONSTRAINT pk_sign_in_attempts PRIMARY KEY (id);
ALTER TABLE ONLY public.sign_ins
    ADD CONSTRAINT pk_sign_ins PRIMARY KEY (id);
ALTER TABLE ONLY public.site
    ADD CONSTRAINT pk_site PRIMARY KEY (id);
ALTER TABLE ONLY public.storage_pools
    ADD CONSTRAINT pk_storage_pools PRIMARY KEY (id);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT pk_tasks PRIMARY KEY (id);
ALTER TABLE ONLY public.template_versions
    ADD CONSTRAINT pk_template_versions PRIMARY KEY (id);
ALTER TABLE ONLY public.templates
    ADD CONSTRAINT pk_templates PRIMARY KEY (id);
ALTER TABLE ONLY public.uploads
    ADD CONSTRAINT pk_uploads PRIMARY KEY (id);
ALTER TABLE ONLY public.users
    ADD CONSTRAINT pk_users PRIMARY KEY (id);
ALTER TABLE ONLY public.webhooks
    ADD CONSTRAINT pk_webhooks PRIMARY KEY (id);
ALTER TABLE ONLY public.agents
    ADD CONSTRAINT uq_agents_digest UNIQUE (digest);
ALTER TABLE ONLY public.agents
    ADD CONSTRAINT uq_agents_name UNIQUE (name);
ALTER TABLE ONLY public.agents
    ADD CONSTRAINT uq_agents_node_id UNIQUE (node_id);
ALTER TABLE ONLY public.api_tokens
    ADD CONSTRAINT uq_api_tokens_digest UNIQUE (digest);
ALTER TABLE ONLY public.card_pools
    ADD CONSTRAINT uq_card_pools_name UNIQUE (name);
ALTER TABLE ONLY public.card_profiles
    ADD CONSTRAINT uq_card_profiles_card_id_profile UNIQUE (card_id, profile);
ALTER TABLE ONLY public.cards
    ADD CONSTRAINT uq_cards_node_id_uid UNIQUE (node_id, uid);
ALTER TABLE ONLY public.categories
    ADD CONSTRAINT uq_categories_name UNIQUE (name);
ALTER TABLE ONLY public.closed_days
    ADD CONSTRAINT uq_closed_days_day UNIQUE (day);
ALTER TABLE ONLY public.cluster_nodes
    ADD CONSTRAINT uq_cluster_nodes_fleet_id_name UNIQUE (fleet_id, name);
ALTER TABLE ONLY public.feeds
    ADD CONSTRAINT uq_feeds_digest UNIQUE (digest);
ALTER TABLE ONLY public.fleets
    ADD CONSTRAINT uq_fleets_name UNIQUE (name);
ALTER TABLE ONLY public.foreign_domains
    ADD CONSTRAINT uq_foreign_domains_node_id_uuid UNIQUE (node_id, uuid);
ALTER TABLE ONLY public.gpu_devices
    ADD CONSTRAINT uq_gpu_devices_uuid UNIQUE (uuid);
ALTER TABLE ONLY public.gpu_sessions
    ADD CONSTRAINT uq_gpu_sessions_booking_id UNIQUE (booking_id);
ALTER TABLE ONLY public.groups
    ADD CONSTRAINT uq_groups_name UNIQUE (name);
ALTER TABLE ONLY public.identities
    ADD CONSTRAINT uq_identities_issuer_subject UNIQUE (issuer, subject);
ALTER TABLE ONLY public.join_tokens
    ADD CONSTRAINT uq_join_tokens_digest UNIQUE (digest);
ALTER TABLE ONLY public.nodes
    ADD CONSTRAINT uq_nodes_name UNIQUE (name);
ALTER TABLE ONLY public.pool_members
    ADD CONSTRAINT uq_pool_members_pool_id_node_id UNIQUE (pool_id, node_id);
ALTER TABLE ONLY public.resources
    ADD CONSTRAINT uq_resources_profile UNIQUE (profile);
ALTER TABLE ONLY public.sign_ins
    ADD CONSTRAINT uq_sign_ins_digest UNIQUE (digest);
ALTER TABLE ONLY public.storage_pools
    ADD CONSTRAINT uq_storage_pools_name UNIQUE (name);
ALTER TABLE ONLY public.template_versions
    ADD CONSTRAINT uq_template_versions_template_id_number UNIQUE (template_id, number);
ALTER TABLE ONLY public.users
    ADD CONSTRAINT uq_users_username UNIQUE (username);
CREATE INDEX ix_api_tokens_user_id ON public.api_tokens USING btree (user_id);
CREATE INDEX ix_bookings_course_id ON public.bookings USING btree (course_id);
CREATE INDEX ix_bookings_desktop_id_state_ends_at ON public.bookings USING btree (desktop_id, state, ends_at);
CREATE INDEX ix_bookings_meeting_id ON public.bookings USING btree (meeting_id);
CREATE INDEX ix_bookings_owner_id_ends_at ON public.bookings USING btree (owner_id, ends_at);
CREATE INDEX ix_bookings_starts_at ON public.bookings USING btree (starts_at);
CREATE INDEX ix_bookings_state_ends_at_starts_at ON public.bookings USING btree (state, ends_at, starts_at);
CREATE INDEX ix_bookings_state_resource_id_starts_at_ends_at ON public.bookings USING btree (state, resource_id, starts_at, ends_at);
CREATE INDEX ix_card_profiles_enabled ON public.card_profiles USING btree (enabled);
CREATE INDEX ix_card_samples_at ON public.card_samples USING btree (at);
CREATE INDEX ix_co_teaching_user_id ON public.co_teaching USING btree (user_id);
CREATE INDEX ix_console_visits_desktop_id ON public.console_visits USING btree (desktop_id);
CREATE INDEX ix_courses_teacher_id ON public.courses USING btree (teacher_id);
CREATE INDEX ix_deliveries_booking_id ON public.deliveries USING btree (booking_id);
CREATE INDEX ix_deliveries_claimed_until ON public.deliveries USING btree (claimed_until);
CREATE INDEX ix_deliveries_created_at ON public.deliveries USING btree (created_at);
CREATE INDEX ix_deliveries_state_run_at ON public.deliveries USING btree (state, run_at);
CREATE INDEX ix_desktops_course_id ON public.desktops USING btree (course_id);
CREATE INDEX ix_desktops_node_id ON public.desktops USING btree (node_id);
CREATE INDEX ix_desktops_owner_id ON public.desktops USING btree (owner_id);
CREATE INDEX ix_desktops_version_id ON public.desktops USING btree (version_id);
CREATE INDEX ix_events_at ON public.events USING btree (at);
CREATE INDEX ix_events_booking_id ON public.events USING btree (booking_id);
CREATE INDEX ix_events_subject_id ON public.events USING btree (subject_id);
CREATE INDEX ix_feeds_user_id ON public.feeds USING btree (user_id);
CREATE INDEX ix_gpu_devices_booking_id ON public.gpu_devices USING btree (booking_id);
CREATE INDEX ix_gpu_devices_card_id_quarantine ON public.gpu_devices USING btree (card_id, quarantine);
CREATE INDEX ix_gpu_devices_card_id_state ON public.gpu_devices USING btree (card_id, state);
CREATE INDEX ix_image_copies_version_id ON public.image_copies USING btree (version_id);
CREATE INDEX ix_meetings_series_id ON public.meetings USING btree (series_id);
CREATE INDEX ix_meetings_starts_at ON public.meetings USING btree (starts_at);
CREATE INDEX ix_memberships_group_id ON public.memberships USING btree (group_id);
CREATE INDEX ix_notices_booking_id ON public.notices USING btree (booking_id);
CREATE INDEX ix_notices_user_id_read_at ON public.notices USING btree (user_id, read_at);
CREATE INDEX ix_plans_batch ON public.plans USING btree (batch);
CREATE INDEX ix_plans_card_id_ends_at ON public.plans USING btree (card_id, ends_at);
CREATE INDEX ix_plans_ends_at ON public.plans USING btree (ends_at);
CREATE INDEX ix_refused_requests_desktop_id ON public.refused_requests USING btree (desktop_id);
CREATE INDEX ix_refused_requests_starts_at ON public.refused_requests USING btree (starts_at);
CREATE INDEX ix_seats_booking_id_card_id ON public.seats USING btree (booking_id, card_id);
CREATE INDEX ix_seats_card_id ON public.seats USING btree (card_id);
CREATE INDEX ix_series_course_id ON public.series USING btree (course_id);
CREATE INDEX ix_series_desktop_id ON public.series USING btree (desktop_id);
CREATE INDEX ix_session_samples_at ON public.session_samples USING btree (at);
CREATE INDEX ix_share_entries_list_id ON public.share_entries USING btree (list_id);
CREATE INDEX ix_sign_in_attempts_address ON public.sign_in_attempts USING btree (address);
CREATE INDEX ix_sign_in_attempts_at ON public.sign_in_attempts USING btree (at);
CREATE INDEX ix_sign_in_attempts_username ON public.sign_in_attempts USING btree (username);
CREATE INDEX ix_sign_ins_expires_at ON public.sign_ins USING btree (expires_at);
CREATE INDEX ix_sign_ins_user_id ON public.sign_ins USING btree (user_id);
CREATE INDEX ix_tasks_booking_id_state_kind ON public.tasks USING btree (booking_id, state, kind);
CREATE INDEX ix_tasks_claim ON public.tasks USING btree (claim);
CREATE INDEX ix_tasks_desktop_id_state_kind ON public.tasks USING btree (desktop_id, state, kind);
CREATE INDEX ix_tasks_due_at ON public.tasks USING btree (due_at);
CREATE INDEX ix_tasks_state_due_at ON public.tasks USING btree (state, due_at);
CREATE INDEX ix_tasks_state_kind_node_id_due_at ON public.tasks USING btree (state, kind, node_id, due_at);
CREATE INDEX ix_tasks_state_run_at ON public.tasks USING btree (state, run_at);
CREATE INDEX ix_users_category_id ON public.users USING btree (category_id);
CREATE UNIQUE INDEX uq_desktops_live_name ON public.desktops USING btree (name) WHERE (deleted_at IS NULL);
CREATE UNIQUE INDEX uq_desktops_live_uuid ON public.desktops USING btree (uuid) WHERE (deleted_at IS NULL);
CREATE UNIQUE INDEX uq_rules_live_name ON public.rules USING btree (name) WHERE (deleted_at IS NULL);
CREATE UNIQUE INDEX uq_templates_live_name ON public.templates USING btree (name) WHERE (deleted_at IS NULL);
ALTER TABLE ONLY public.agents
    ADD CONSTRAINT fk_agents_fleet_id FOREIGN KEY (fleet_id) REFERENCES public.fleets(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.agents
    ADD CONSTRAINT fk_agents_node_id FOREIGN KEY (node_id) REFERENCES public.nodes(id);
ALTER TABLE ONLY public.api_tokens
    ADD CONSTRAINT fk_api_tokens_user_id FOREIGN KEY (user_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.bookings
    ADD CONSTRAINT fk_bookings_course_id FOREIGN KEY (course_id) REFERENCES public.courses(id);
ALTER TABLE ONLY public.bookings
    ADD CONSTRAINT fk_bookings_desktop_id FOREIGN KEY (desktop_id) REFERENCES public.desktops(id);
ALTER TABLE ONLY public.bookings
    ADD CONSTRAINT fk_bookings_made_by_id FOREIGN KEY (made_by_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.bookings
    ADD CONSTRAINT fk_bookings_meeting_id FOREIGN KEY (meeting_id) REFERENCES public.meetings(id);
ALTER TABLE ONLY public.bookings
    ADD CONSTRAINT fk_bookings_organiser_id FOREIGN KEY (organiser_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.bookings
    ADD CONSTRAINT fk_bookings_owner_id FOREIGN KEY (owner_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.bookings
    ADD CONSTRAINT fk_bookings_resource_id FOREIGN KEY (resource_id) REFERENCES public.resources(id);
ALTER TABLE ONLY public.bookings
    ADD CONSTRAINT fk_bookings_rule_id FOREIGN KEY (rule_id) REFERENCES public.rules(id);
ALTER TABLE ONLY public.card_pools
    ADD CONSTRAINT fk_card_pools_share_list_id FOREIGN KEY (share_list_id) REFERENCES public.share_lists(id);
ALTER TABLE ONLY public.card_profiles
    ADD CONSTRAINT fk_card_profiles_card_id FOREIGN KEY (card_id) REFERENCES public.cards(id);
ALTER TABLE ONLY public.card_samples
    ADD CONSTRAINT fk_card_samples_card_id FOREIGN KEY (card_id) REFERENCES public.cards(id);
ALTER TABLE ONLY public.cards
    ADD CONSTRAINT fk_cards_former_pool_id FOREIGN KEY (former_pool_id) REFERENCES public.card_pools(id);
ALTER TABLE ONLY public.cards
    ADD CONSTRAINT fk_cards_node_id FOREIGN KEY (node_id) REFERENCES public.nodes(id);
ALTER TABLE ONLY public.cards
    ADD CONSTRAINT fk_cards_pool_id FOREIGN KEY (pool_id) REFERENCES public.card_pools(id);
ALTER TABLE ONLY public.cluster_nodes
    ADD CONSTRAINT fk_cluster_nodes_fleet_id FOREIGN KEY (fleet_id) REFERENCES public.fleets(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.co_teaching
    ADD CONSTRAINT fk_co_teaching_course_id FOREIGN KEY (course_id) REFERENCES public.courses(id);
ALTER TABLE ONLY public.co_teaching
    ADD CONSTRAINT fk_co_teaching_user_id FOREIGN KEY (user_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.console_visits
    ADD CONSTRAINT fk_console_visits_desktop_id FOREIGN KEY (desktop_id) REFERENCES public.desktops(id);
ALTER TABLE ONLY public.console_visits
    ADD CONSTRAINT fk_console_visits_user_id FOREIGN KEY (user_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.courses
    ADD CONSTRAINT fk_courses_group_id FOREIGN KEY (group_id) REFERENCES public.groups(id) ON DELETE SET NULL;
ALTER TABLE ONLY public.courses
    ADD CONSTRAINT fk_courses_resource_id FOREIGN KEY (resource_id) REFERENCES public.resources(id);
ALTER TABLE ONLY public.courses
    ADD CONSTRAINT fk_courses_teacher_id FOREIGN KEY (teacher_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.courses
    ADD CONSTRAINT fk_courses_template_id FOREIGN KEY (template_id) REFERENCES public.templates(id);
ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT fk_deliveries_booking_id FOREIGN KEY (booking_id) REFERENCES public.bookings(id) ON DELETE SET NULL;
ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT fk_deliveries_notice_id FOREIGN KEY (notice_id) REFERENCES public.notices(id) ON DELETE SET NULL;
ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT fk_deliveries_user_id FOREIGN KEY (user_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT fk_deliveries_webhook_id FOREIGN KEY (webhook_id) REFERENCES public.webhooks(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.desktops
    ADD CONSTRAINT fk_desktops_course_id FOREIGN KEY (course_id) REFERENCES public.courses(id);
ALTER TABLE ONLY public.desktops
    ADD CONSTRAINT fk_desktops_node_id FOREIGN KEY (node_id) REFERENCES public.nodes(id);
ALTER TABLE ONLY public.desktops
    ADD CONSTRAINT fk_desktops_owner_id FOREIGN KEY (owner_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.desktops
    ADD CONSTRAINT fk_desktops_pool_id FOREIGN KEY (pool_id) REFERENCES public.storage_pools(id) ON DELETE SET NULL;
ALTER TABLE ONLY public.desktops
    ADD CONSTRAINT fk_desktops_resource_id FOREIGN KEY (resource_id) REFERENCES public.resources(id);
ALTER TABLE ONLY public.desktops
    ADD CONSTRAINT fk_desktops_template_id FOREIGN KEY (template_id) REFERENCES public.templates(id);
ALTER TABLE ONLY public.desktops
    ADD CONSTRAINT fk_desktops_version_id FOREIGN KEY (version_id) REFERENCES public.template_versions(id);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT fk_events_actor_id FOREIGN KEY (actor_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT fk_events_booking_id FOREIGN KEY (booking_id) REFERENCES public.bookings(id);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT fk_events_subject_id FOREIGN KEY (subject_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.feeds
    ADD CONSTRAINT fk_feeds_course_id FOREIGN KEY (course_id) REFERENCES public.courses(id);
ALTER TABLE ONLY public.feeds
    ADD CONSTRAINT fk_feeds_user_id FOREIGN KEY (user_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.fleets
    ADD CONSTRAINT fk_fleets_share_list_id FOREIGN KEY (share_list_id) REFERENCES public.share_lists(id);
ALTER TABLE ONLY public.foreign_domains
    ADD CONSTRAINT fk_foreign_domains_node_id FOREIGN KEY (node_id) REFERENCES public.nodes(id);
ALTER TABLE ONLY public.gpu_devices
    ADD CONSTRAINT fk_gpu_devices_booking_id FOREIGN KEY (booking_id) REFERENCES public.bookings(id);
ALTER TABLE ONLY public.gpu_devices
    ADD CONSTRAINT fk_gpu_devices_card_id FOREIGN KEY (card_id) REFERENCES public.cards(id);
ALTER TABLE ONLY public.gpu_sessions
    ADD CONSTRAINT fk_gpu_sessions_booking_id FOREIGN KEY (booking_id) REFERENCES public.bookings(id);
ALTER TABLE ONLY public.group_mappings
    ADD CONSTRAINT fk_group_mappings_category_id FOREIGN KEY (category_id) REFERENCES public.categories(id) ON DELETE SET NULL;
ALTER TABLE ONLY public.group_mappings
    ADD CONSTRAINT fk_group_mappings_group_id FOREIGN KEY (group_id) REFERENCES public.groups(id) ON DELETE SET NULL;
ALTER TABLE ONLY public.identities
    ADD CONSTRAINT fk_identities_user_id FOREIGN KEY (user_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.image_copies
    ADD CONSTRAINT fk_image_copies_node_id FOREIGN KEY (node_id) REFERENCES public.nodes(id);
ALTER TABLE ONLY public.image_copies
    ADD CONSTRAINT fk_image_copies_pool_id FOREIGN KEY (pool_id) REFERENCES public.storage_pools(id) ON DELETE SET NULL;
ALTER TABLE ONLY public.image_copies
    ADD CONSTRAINT fk_image_copies_version_id FOREIGN KEY (version_id) REFERENCES public.template_versions(id);
ALTER TABLE ONLY public.join_tokens
    ADD CONSTRAINT fk_join_tokens_fleet_id FOREIGN KEY (fleet_id) REFERENCES public.fleets(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.meetings
    ADD CONSTRAINT fk_meetings_series_id FOREIGN KEY (series_id) REFERENCES public.series(id);
ALTER TABLE ONLY public.memberships
    ADD CONSTRAINT fk_memberships_group_id FOREIGN KEY (group_id) REFERENCES public.groups(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.memberships
    ADD CONSTRAINT fk_memberships_user_id FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.nodes
    ADD CONSTRAINT fk_nodes_fleet_id FOREIGN KEY (fleet_id) REFERENCES public.fleets(id);
ALTER TABLE ONLY public.notices
    ADD CONSTRAINT fk_notices_booking_id FOREIGN KEY (booking_id) REFERENCES public.bookings(id);
ALTER TABLE ONLY public.notices
    ADD CONSTRAINT fk_notices_user_id FOREIGN KEY (user_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.plans
    ADD CONSTRAINT fk_plans_card_id FOREIGN KEY (card_id) REFERENCES public.cards(id);
ALTER TABLE ONLY public.pool_members
    ADD CONSTRAINT fk_pool_members_node_id FOREIGN KEY (node_id) REFERENCES public.nodes(id);
ALTER TABLE ONLY public.pool_members
    ADD CONSTRAINT fk_pool_members_pool_id FOREIGN KEY (pool_id) REFERENCES public.storage_pools(id);
ALTER TABLE ONLY public.refused_requests
    ADD CONSTRAINT fk_refused_requests_desktop_id FOREIGN KEY (desktop_id) REFERENCES public.desktops(id);
ALTER TABLE ONLY public.resources
    ADD CONSTRAINT fk_resources_share_list_id FOREIGN KEY (share_list_id) REFERENCES public.share_lists(id);
ALTER TABLE ONLY public.rules
    ADD CONSTRAINT fk_rules_share_list_id FOREIGN KEY (share_list_id) REFERENCES public.share_lists(id);
ALTER TABLE ONLY public.seats
    ADD CONSTRAINT fk_seats_booking_id FOREIGN KEY (booking_id) REFERENCES public.bookings(id);
ALTER TABLE ONLY public.seats
    ADD CONSTRAINT fk_seats_card_id FOREIGN KEY (card_id) REFERENCES public.cards(id);
ALTER TABLE ONLY public.series
    ADD CONSTRAINT fk_series_course_id FOREIGN KEY (course_id) REFERENCES public.courses(id);
ALTER TABLE ONLY public.series
    ADD CONSTRAINT fk_series_desktop_id FOREIGN KEY (desktop_id) REFERENCES public.desktops(id);
ALTER TABLE ONLY public.session_samples
    ADD CONSTRAINT fk_session_samples_booking_id FOREIGN KEY (booking_id) REFERENCES public.bookings(id);
ALTER TABLE ONLY public.share_entries
    ADD CONSTRAINT fk_share_entries_category_id FOREIGN KEY (category_id) REFERENCES public.categories(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.share_entries
    ADD CONSTRAINT fk_share_entries_group_id FOREIGN KEY (group_id) REFERENCES public.groups(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.share_entries
    ADD CONSTRAINT fk_share_entries_list_id FOREIGN KEY (list_id) REFERENCES public.share_lists(id);
ALTER TABLE ONLY public.share_entries
    ADD CONSTRAINT fk_share_entries_user_id FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.sign_ins
    ADD CONSTRAINT fk_sign_ins_user_id FOREIGN KEY (user_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT fk_tasks_booking_id FOREIGN KEY (booking_id) REFERENCES public.bookings(id);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT fk_tasks_card_id FOREIGN KEY (card_id) REFERENCES public.cards(id);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT fk_tasks_copy_id FOREIGN KEY (copy_id) REFERENCES public.image_copies(id);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT fk_tasks_desktop_id FOREIGN KEY (desktop_id) REFERENCES public.desktops(id);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT fk_tasks_node_id FOREIGN KEY (node_id) REFERENCES public.nodes(id);
ALTER TABLE ONLY public.template_versions
    ADD CONSTRAINT fk_template_versions_made_by_id FOREIGN KEY (made_by_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.template_versions
    ADD CONSTRAINT fk_template_versions_template_id FOREIGN KEY (template_id) REFERENCES public.templates(id);
ALTER TABLE ONLY public.templates
    ADD CONSTRAINT fk_templates_owner_id FOREIGN KEY (owner_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.templates
    ADD CONSTRAINT fk_templates_share_list_id FOREIGN KEY (share_list_id) REFERENCES public.share_lists(id);
ALTER TABLE ONLY public.uploads
    ADD CONSTRAINT fk_uploads_user_id FOREIGN KEY (user_id) REFERENCES public.users(id);
ALTER TABLE ONLY public.users
    ADD CONSTRAINT fk_users_category_id FOREIGN KEY (category_id) REFERENCES public.categories(id);
