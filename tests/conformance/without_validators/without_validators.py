"""Middleware that hides ETag and Last-Modified, so that the rest of a scenario with a download can be replayed."""


def factory(context):
    def wrap(app):
        def serve(environ, start_response):
            def start(status, headers, *rest):
                return start_response(status, [it for it in headers if it[0] not in ("ETag", "Last-Modified")], *rest)

            return app(environ, start)

        return serve

    return wrap
