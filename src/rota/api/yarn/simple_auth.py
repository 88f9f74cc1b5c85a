"""Hadoop's simple authentication, in which callers name themselves. Only for a server that trusts its network."""

import re
from collections.abc import Collection

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from rota.api.context import CALLER
from rota.model.errors import BadInput
from rota.model.wire.admin import USER_NAME
from rota.service.callers import Caller

_COOKIE = "hadoop.auth"


def trust_names(routes: Collection[web.AbstractRoute]) -> Middleware:
    """On these routes, a caller with no token is who they say, and has no groups."""

    @web.middleware
    async def trust(request: web.Request, handler: Handler) -> web.StreamResponse:
        name = _claimed_name(request) if request.match_info.route in routes else None
        if name is None:
            return await handler(request)
        request[CALLER] = Caller(user=name)
        response = await handler(request)
        response.set_cookie(_COOKIE, name.encode().hex(), httponly=True, samesite="Strict")
        return response

    return trust


def _claimed_name(request: web.Request) -> str | None:
    if hdrs.AUTHORIZATION in request.headers:
        return None
    try:
        name = request.query.get("user.name") or bytes.fromhex(request.cookies.get(_COOKIE, "")).decode()
    except ValueError:
        return None
    if name and not re.fullmatch(USER_NAME, name):
        raise BadInput("user.name must be up to 64 letters, digits and the marks _ . @ $ -")
    return name or None
