from wsgiref.types import WSGIApplication

from glance_core import PluginContext


def profiling(app: WSGIApplication, context: PluginContext) -> WSGIApplication:
    return app
