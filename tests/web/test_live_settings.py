"""Test that the dashboard's secret follows airq.toml without a restart."""

FIRST_SECRET = "first-secret-123"
SECOND_SECRET = "second-secret-456"


def list_status_codes(client):
    """Return the status of a request without a password, with FIRST_SECRET and with SECOND_SECRET."""
    return [client.get("/healthz", auth=("", password)).status_code for password in ("", FIRST_SECRET, SECOND_SECRET)]


def test_secret_changes_take_effect_and_invalid_file_keeps_last_secret(client, home):
    path = home / "airq.toml"
    assert list_status_codes(client) == [200, 200, 200]

    path.write_text(f'[dashboard]\nsecret = "{FIRST_SECRET}"')
    assert list_status_codes(client) == [401, 200, 401]

    for text in (f'[dashboard]\nsecret = "{SECOND_SECRET}"', "[dashboard", '[dashboard]\nsecret = "short"', ""):
        path.write_text(text)
        assert list_status_codes(client) == [401, 401, 200], text


def test_short_secret_is_reported_without_its_value(client, home):
    (home / "airq.toml").write_text('[dashboard]\nsecret = "hunter2"')

    page = client.get("/").text

    assert "dashboard.secret" in page
    assert "hunter2" not in page
