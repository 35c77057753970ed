"""Fault injection: delayed requests, lost responses and a paused clock."""


def pause_clock(page):
    """Stop the page's timers. They then advance only by `page.clock.run_for`."""
    page.clock.install(time=0)
    page.clock.pause_at(3600)


def drop_next_response(page, pattern):
    """Let the server handle the next request that matches `pattern`, and lose its response."""

    def handle_route(route):
        route.fetch()
        route.abort()

    page.route(pattern, handle_route, times=1)


class RequestGate:
    """Delays the page's requests that match `pattern` until `release` is called."""

    def __init__(self, page, pattern):
        self._pending_routes, self._is_released = [], False
        page.route(pattern, self._handle_route)

    def _handle_route(self, route):
        if self._is_released:
            route.continue_()
        else:
            self._pending_routes.append(route)

    def release(self):
        self._is_released = True
        for route in self._pending_routes:
            route.continue_()
