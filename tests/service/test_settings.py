from service.settings import Limits, read_settings


def test_the_port_that_kubernetes_sets_for_a_service_is_ignored(monkeypatch):
    monkeypatch.setenv("CLIPSERVE_PORT", "tcp://192.0.2.7:80")
    assert read_settings().port == 8000
    assert read_settings(port="9000").port == 9000


def test_a_lower_pixel_limit_applies_to_jpegs_too():
    assert Limits().max_jpeg_pixels > 200_000_000
    assert Limits(max_pixels=1000).max_jpeg_pixels == 1000
