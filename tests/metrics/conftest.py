import pytest

from alcie.config.metrics import BertScore
from alcie.models.hub import locate

SMALL = "distilbert/distilbert-base-uncased"


@pytest.fixture(scope="session")
def small():
    """The real encoder that the `quick` profile scores with."""
    return BertScore(model=SMALL)


@pytest.fixture(scope="session")
def untrained(tmp_path_factory):
    """A narrow, random encoder under the small one's name, so that it has a layer and a baseline."""
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("encoder") / "distilbert-base-uncased"
    torch.manual_seed(0)
    config = transformers.DistilBertConfig(dim=32, hidden_dim=64, n_heads=2)
    model = transformers.DistilBertModel(config)
    # A trained encoder's tokens share a direction. Without one, a token's best cosine can be negative,
    # and bert-score then gives 0 or not depending on the padding in its batch.
    for layer in model.transformer.layer:
        layer.output_layer_norm.bias.data.fill_(1)
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(locate(SMALL)).save_pretrained(folder)
    return BertScore(model=str(folder))
