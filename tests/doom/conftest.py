import pytest

pytest.importorskip("vizdoom", reason="needs the doom extra")
