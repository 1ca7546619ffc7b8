"""Trusting a user's certificates in addition to the default roots, and describing TLS failures."""

import ssl
from pathlib import Path
from typing import Any

from requests.adapters import HTTPAdapter
from urllib3.util import create_urllib3_context

from airq_core.i18n.messages import Message, join_sentences

CHECK_URL_ADVICE = Message("feed.check_url_and_proxy")
# OpenSSL's X509_V_ERR codes.
VALIDITY_PERIOD_CODES = (9, 10)  # not yet valid, and expired
HOST_MISMATCH_CODES = (62, 64)  # by name, and by IP address


class ExtraCertificatesAdapter(HTTPAdapter):
    """An adapter that trusts the certificates in `bundle`. `requests` adds its default roots on each connection."""

    def __init__(self, bundle: Path) -> None:
        super().__init__()
        self._context = create_urllib3_context()
        self._context.load_verify_locations(bundle)
        # Any certificate in the bundle may end a chain, even if it is not a root.
        self._context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> tuple[Any, Any]:
        host_parameters, pool_options = super().build_connection_pool_key_attributes(*arguments, **options)
        return host_parameters, {**pool_options, "ssl_context": self._context}


def find_ssl_error(error: BaseException | None) -> ssl.SSLError | None:
    """Return the `ssl.SSLError` in the chain of causes of `error`, or None.

    The exceptions wrapped around it quote the URL, which may hold an API key.
    """
    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error


def describe_ssl_error(service: str, error: ssl.SSLError) -> Message:
    """Return a message with OpenSSL's reason for the failed connection to `service`, followed by what to do."""
    reason = getattr(error, "reason", None) or error.strerror
    advice = CHECK_URL_ADVICE
    if isinstance(error, ssl.SSLCertVerificationError):
        reason = error.verify_message
        if error.verify_code in VALIDITY_PERIOD_CODES:
            advice = Message("feed.certificate_out_of_date")
        elif error.verify_code not in HOST_MISMATCH_CODES:
            advice = Message("feed.certificate_untrusted")
    return join_sentences(Message("feed.tls_failure", service=service, reason=str(reason).rstrip(".")), advice)
