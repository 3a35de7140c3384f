from wsgiref.types import WSGIApplication

from glance_core import PluginContext


def authenticating(app: WSGIApplication, context: PluginContext) -> WSGIApplication:
    raise context.bad_option("flavor", "Keystone is not supported; use trusted-auth", "paste_deploy")
