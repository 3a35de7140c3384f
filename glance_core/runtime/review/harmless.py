"""What configs of Glance often set, and this service does not read."""

from fnmatch import fnmatchcase

# Glance's options that have no effect here, and whose absence no user or operator notices.
WITHOUT_EFFECT = {
    "default": ["digest_algorithm", "pydev_worker_debug_host", "pydev_worker_debug_port", "restore"],
    "database": [
        *("asyncio_connection", "asyncio_slave_connection", "backend", "slave_connection", "synchronous_reader"),
        *("db_inc_retry_interval", "db_max_retries", "db_max_retry_interval", "db_retry_interval", "use_db_reconnect"),
    ],
    "keystone_authtoken": ["delay_auth_decision"],
    "profiler": ["trace_sqlalchemy"],
    "task": ["task_executor", "work_dir"],
    "taskflow_executor": ["engine_mode", "max_workers"],
    "wsgi": ["python_interpreter"],
    "*": ["filesystem_store_thread_pool_size", "filesystem_store_threadpool_threshold"],
}
# With these a site does lose something, unless they are empty or 0.
MISSED = {"taskflow_executor": ["conversion_format"], "*": ["filesystem_store_timeout"]}
# Deployment tools write these for Glance's helpers, for older releases of it, or for their own scripts.
_LEFT_BY_TOOLS = {
    "default": [
        *("backlog", "http_keepalive", "max_header_line", "tcp_keepidle", "verbose", "watch_log_file"),
        *("enable_v[12]_api", "enable_v[12]_registry", "registry_*", "use_user_token"),
        *("cinder_catalog_info", "use_forwarded_for"),
    ],
    "keystone_authtoken": ["auth_uri", "auth_version", "revocation_cache_time", "signing_dir"],
    "os_brick": ["lock_path", "wait_mpath_device_*"],
    "os_glance_tasks_store": ["filesystem_*"],
    "os_glance_staging_store": ["filesystem_store_chunk_size", "filesystem_thin_provisioning"],
    "oslo_concurrency": ["disable_process_locking", "lock_path"],
    "oslo_messaging_rabbit": ["heartbeat_in_pthread", "rabbit_quorum_queues"],
    "oslo_policy": ["enforce_scope"],
    "oslo_reports": ["file_event_handler", "file_event_handler_interval", "log_dir"],
    "privsep": ["*"],  # these two are for the helper that the Cinder driver starts
    "privsep_osbrick": ["*"],
    "*": ["rbd_store_crush_rule", "rbd_store_replication"],
}
SECTIONS = {*WITHOUT_EFFECT, *MISSED, *_LEFT_BY_TOOLS} - {"*"}


def is_harmless(section: str, name: str) -> bool:
    return _lists(WITHOUT_EFFECT, section, name) or _lists(_LEFT_BY_TOOLS, section, name)


def is_missed(section: str, name: str) -> bool:
    return _lists(MISSED, section, name)


def _lists(table: dict[str, list[str]], section: str, name: str) -> bool:
    return any(fnmatchcase(name, each) for each in (*table.get(section, ()), *table.get("*", ())))
