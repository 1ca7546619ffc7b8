"""Test the page of a place that is declared in the settings but absent from the store."""


def test_declared_place_without_data_has_a_page(scene_database, create_client, home):
    (home / "airq.toml").write_text("[places.site-A]\n", "utf-8")

    for query in ({}, {"days": "aqi"}):
        response = create_client(scene_database).get("/cities/site-A", params=query)

        assert response.status_code == 200
        assert "site-A" in response.text
