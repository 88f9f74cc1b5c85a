"""Requests that `rota.Client` would not make: wrong ones, a browser's, and those of the other schedulers' APIs."""

import requests


def ask(url, method, path, token=None, headers=None, **options):
    """`options` are those of `requests.request`."""
    proof = {"Authorization": f"Bearer {token}"} if token else {}
    with requests.Session() as session:
        session.trust_env = False  # No proxy, and no password from ~/.netrc.
        return session.request(method, url + path, headers=proof | (headers or {}), timeout=60, **options)
