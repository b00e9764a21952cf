"""A table in an encoding that ALCIE cannot know is refused, and never learned as nonsense."""

import pytest

from alcie import AlcieError
from alcie.data import read_table


@pytest.mark.parametrize(
    "caption",
    [
        "Красное платье из шёлка".encode("cp1251"),
        "Κόκκινο φόρεμα".encode("cp1253"),
        "红色丝绸连衣裙".encode("gbk"),
        "Crêpe décolleté".encode() + b" \x96 a stray dash",
    ],
)
def test_text_that_would_be_garbled_is_refused(tmp_path, caption):
    (tmp_path / "a.csv").write_bytes(b"caption\n" + caption)
    with pytest.raises(AlcieError, match="a.csv is not text in UTF-8.*data.encoding"):
        read_table(tmp_path / "a.csv", ["caption"])
    western = "Coleção VERÃO – größe «été» ••••"
    (tmp_path / "a.csv").write_text(f"caption\n{western}", "cp1252")
    assert read_table(tmp_path / "a.csv", ["caption"])["caption"].tolist() == [western]
