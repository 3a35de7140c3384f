"""The options that name the endpoint for which the limits are registered. Their names are oslo.limit's."""

from oslo_config import cfg

SECTION = "oslo_limit"
OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        "endpoint_id", help="An endpoint of this service in Keystone. Its service and region select the limits."
    ),
    cfg.StrOpt("endpoint_service_type", help="Without endpoint_id: find the endpoint by this service type."),
    cfg.StrOpt("endpoint_service_name", help="Without endpoint_id: find the endpoint by this service name."),
    cfg.StrOpt("endpoint_region_name", help="Without endpoint_id: look in this region only."),
    cfg.StrOpt(
        "endpoint_interface",
        default="public",
        choices=[f"{name}{suffix}" for name in ("public", "internal", "admin") for suffix in ("", "URL")],
        help="Without endpoint_id: look at endpoints of this interface only.",
    ),
]
