import urllib.error
import urllib.request

import pytest

from tests.service.serving import serve


def test_an_early_response_reaches_a_client_that_is_still_sending():
    """urllib asks for the connection to be closed, and reads only once it has sent everything."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with serve(api_key="key", max_file_bytes=1000) as server:
        for key, status in (("wrong", 401), ("key", 413)):
            headers = {"Authorization": f"Bearer {key}"}
            request = urllib.request.Request(f"{server.url}/classify", bytes(20 << 20), headers)
            with pytest.raises(urllib.error.HTTPError) as error_info:
                opener.open(request)
            with error_info.value as response:
                assert response.status == status
