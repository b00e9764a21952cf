from alcie.config.metrics import BertScore
from alcie.metrics.captions import Scorer


def test_brand_and_colours_are_right_or_wrong():
    pairs = {
        "ACME Gray & Red Hat": "Acme red and grey cap",
        "Bolt black brown bag": "Acme black bag",
        "Acme bag": "Acme tote",
        "": "Acme blue bag",
    }
    scores = Scorer(["first_word", "colours"], BertScore()).score(list(pairs), list(pairs.values()))[1]
    assert list(scores["first_word"]) == [1, 0, 1, 0] and list(scores["colours"]) == [1, 0, 1, 0]
