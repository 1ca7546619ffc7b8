"""Email delivery, through a real SMTP server on loopback that requires TLS and a password."""

import email
import email.policy
import socket
import ssl
from contextlib import contextmanager

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from airq_core.alerts.channels import send_message
from airq_core.errors import DeliveryError
from airq_core.settings.alerts import ChannelSettings

pytestmark = pytest.mark.filterwarnings("ignore:::aiosmtpd")


class Mailbox(list):
    """An aiosmtpd handler that collects (recipients, message) pairs."""

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if not session.authenticated:
            return "530 Authentication required"
        self.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
        return "250 OK"


def check_password(server, session, envelope, mechanism, credentials):
    return AuthResult(success=(credentials.login, credentials.password) == (b"airq", b"p@ss/w0rd"), handled=False)


@pytest.fixture
def certificate_authority(monkeypatch):
    certificate_authority = trustme.CA()
    with certificate_authority.cert_pem.tempfile() as path:
        monkeypatch.setenv("SSL_CERT_FILE", path)
        yield certificate_authority


@contextmanager
def run_smtp_server(certificate_authority, mode="starttls"):
    """Run a server, and yield a channel URL without recipients, and the `Mailbox` that receives its messages."""
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate_authority.issue_cert("127.0.0.1").configure_cert(tls_context)
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    tls_options = {
        "starttls": {"tls_context": tls_context, "require_starttls": True},
        "ssl": {"ssl_context": tls_context, "auth_require_tls": False},
    }[mode]
    mailbox = Mailbox()
    server = Controller(mailbox, "127.0.0.1", port, server_hostname="mail", authenticator=check_password, **tls_options)
    server.start()
    try:
        yield f"mailtos://airq:p%40ss%2Fw0rd@127.0.0.1:{port}?mode={mode}&from=airq@example.org", mailbox
    finally:
        server.stop()


@pytest.mark.parametrize("mode", ["starttls", "ssl"])
def test_every_recipient_receives_chinese_plain_text(certificate_authority, mode):
    with run_smtp_server(certificate_authority, mode) as (url, mailbox):
        send_message(ChannelSettings(url=f"{url}&to=duty@example.org,chief@example.org"), "淄博", "重度污染 <b>")

    assert sorted(recipients for recipients, _ in mailbox) == [["chief@example.org"], ["duty@example.org"]]
    message = mailbox[0][1]
    assert message["Subject"] == "淄博"
    assert (message.get_content_type(), message.get_content().strip()) == ("text/plain", "重度污染 <b>")


@pytest.mark.parametrize("fault", ["password", "recipient", "certificate"])
def test_rejected_email_raises_without_revealing_the_password(certificate_authority, fault, caplog):
    with run_smtp_server(trustme.CA() if fault == "certificate" else certificate_authority) as (url, mailbox):
        url = url.replace("p%40ss", "wrong") if fault == "password" else url
        with pytest.raises(DeliveryError, match="password") as failure:
            send_message(
                ChannelSettings(url=f"{url}&to={'nobody' if fault == 'recipient' else 'duty'}@example.org"),
                "title",
                "body",
            )

    assert mailbox == []
    assert "w0rd" not in str(failure.value) + caplog.text


def test_alerts_test_command_sends_an_email(certificate_authority, airq, database, monkeypatch):
    with run_smtp_server(certificate_authority) as (url, mailbox):
        monkeypatch.setenv("AIRQ_ALERTS__CHANNELS__DUTY__URL", f"{url}&to=duty@example.org")
        result = airq("alerts", "test")

    assert (result.status, result.output) == (0, "duty: delivered\n")
    assert "非官方" in mailbox[0][1].get_content()
