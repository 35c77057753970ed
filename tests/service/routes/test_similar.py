def search(server, **options):
    return server.client.get("/similar", params=options).json()


def test_check_fit_reports_whether_the_text_describes_any_result(digits_server):
    assert search(digits_server, text="a seven", check_fit=True)["confident"] is True
    assert search(digits_server, text="a cat", check_fit=True)["confident"] is False
    assert search(digits_server, text="a seven", label="0", check_fit=True)["confident"] is False
    assert search(digits_server, text="a seven", label="none", check_fit=True)["confident"] is False


def test_confident_requires_check_fit_and_a_text_query(digits_server):
    response = search(digits_server, text="a seven")
    assert "confident" not in response
    item = response["results"][0]["id"]
    assert "confident" not in search(digits_server, id=item, text="thick", check_fit=True)
