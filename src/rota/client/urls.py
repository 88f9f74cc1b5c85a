"""A server at a URL."""

import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from rota.client.addresses import BLOCK_BYTES, REPLY_SECONDS, Answer
from rota.model.errors import BadInput, RotaError

_CONNECT_SECONDS = 10.0


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class UrlAddress:
    """A bare HOST:PORT is HTTPS, so that a token never travels in the clear by mistake; on loopback it is HTTP."""

    def __init__(self, url: str, ca_file: str | Path | None) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"//{url}")
            self._host, self._port = parts.hostname or "", parts.port
            self._host.encode("idna")
        except ValueError as error:
            raise BadInput(f"the server's address {url!r} is not valid: {error}") from None
        self._scheme = parts.scheme or ("http" if is_loopback(self._host) else "https")
        is_plain = url.isascii() and url.isprintable() and " " not in url and not parts.username
        if self._scheme not in ("http", "https") or not self._host or not is_plain:
            raise BadInput(f"the server's address {url!r} is not a URL such as https://rota.example.org:8443")
        self.prefix = parts.path.rstrip("/")
        self._url = f"{self._scheme}://{parts.netloc}{self.prefix}"
        self._ca_file = ca_file

    def __str__(self) -> str:
        return self._url

    def connect(self) -> "_Connection":
        connection = HTTPConnection(self._host, self._port or 80, timeout=_CONNECT_SECONDS)
        if self._scheme == "https":
            connection = HTTPSConnection(self._host, self._port or 443, timeout=_CONNECT_SECONDS, context=self._tls)
        try:
            connection.connect()
        except ssl.SSLCertVerificationError as error:
            raise RotaError(
                f"the certificate of {self} is not trusted: {error.verify_message}. "
                "Set ROTA_CA_FILE to the certificate that signed it."
            ) from None
        except ssl.SSLEOFError:
            raise  # A server that is stopping.
        except ssl.SSLError as error:
            raise RotaError(f"{self} does not speak TLS ({error.reason}). Does it listen on http://?") from None
        connection.sock.settimeout(REPLY_SECONDS)
        return _Connection(connection)

    def describe_absence(self, error: OSError) -> str:
        return f"cannot reach the server at {self}: {error.strerror or error}"

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self._ca_file)
        except OSError as error:
            raise BadInput(f"{self._ca_file}: cannot be read as a certificate: {error.strerror}") from None


class _Connection:
    def __init__(self, http: HTTPConnection) -> None:
        self._http = http
        self._response: HTTPResponse | None = None

    def exchange(self, method: str, path: str, body: bytes, headers: Mapping[str, str]) -> Answer:
        with _as_connection_errors():
            with suppress(BrokenPipeError):  # The server refused a large body early; its answer says why.
                self._http.request(method, path, body or None, headers)
            self._response = self._http.getresponse()
        return Answer(self._response.status, self._response.reason, _blocks(self._response))

    def close(self) -> None:
        if self._response:  # One that ends the connection has taken the socket over.
            self._response.close()
        self._http.close()


def _blocks(response: HTTPResponse) -> Iterator[bytes]:
    with _as_connection_errors():
        while block := response.read1(BLOCK_BYTES):
            yield block
    if response.length:
        raise ConnectionError("the reply was cut short")


@contextmanager
def _as_connection_errors() -> Iterator[None]:
    try:
        yield
    except HTTPException as error:
        raise ConnectionError(str(error)) from None
