import pytest

from ghnorth.inputs.weather.options import WeatherFileSettings
from ghnorth.inputs.weather.reader import read_weather


@pytest.fixture
def load_weather(tmp_path):
    """A function that writes text or a list of lines to a file, and reads it as weather."""

    def write_and_read(text, start=None, days=2, lookahead_days=0, encoding="utf-8", **options):
        path = tmp_path / "site.csv"
        path.write_bytes((text if isinstance(text, str) else "\n".join(text)).encode(encoding))
        return read_weather(path, WeatherFileSettings(**options), start, days, lookahead_days)

    return write_and_read
