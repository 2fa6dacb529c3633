import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from torch import nn

from tests.wrap import styles
from tests.wrap.styles import WORDS
from tests.wrap.test_styles import assert_matches
from vaeprobe.adapters.wrapping import wrap
from vaeprobe.engine.scoring import score
from vaeprobe.protocols import END
from vaeprobe.utils.errors import InputError

PIECES = [*WORDS[:-3], "un", "##kind", "so"]


def word_pieces():
    tokenizer = Tokenizer(models.WordPiece({piece: at for at, piece in enumerate(PIECES)}, unk_token="<unk>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.WhitespaceSplit(), decoders.WordPiece()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", None, [("<s>", 1), ("</s>", 2)])
    return tokenizer


def test_subwords_are_counted_as_words_and_the_tokenizer_is_left_alone():
    tokenizer = word_pieces()
    tokenizer.enable_truncation(9)
    tokenizer.enable_padding(pad_id=3)
    adapter = wrap(styles.Recurrent(), tokenizer)
    tokens = adapter.tokenize("so unkind")
    assert (tokens.ids, tokens.word_index) == ([22, 20, 21, 2], [0, 1, 1, END])
    assert adapter.detokenize(tokens.ids[:-1]) == "so unkind"
    traced = adapter.encode_traced(["so unkind"])
    assert tokens.offsets == [0, 0, 2, 0] and traced.offsets[traced.word_index >= 0].tolist() == [0, 0, 2]
    assert len(adapter.tokenize("so " * 20).ids) == 7
    assert tokenizer.truncation["max_length"] == 9 and tokenizer.padding["pad_id"] == 3


def test_a_map_with_special_tokens_of_its_own():
    module = styles.Recurrent()
    ids = {word: at for at, word in enumerate(["?", "^", "$", "_", *WORDS[4:]])}
    assert_matches(wrap(module, ids, start="^", end=2, pad="_", unknown="?"), module)


@pytest.mark.parametrize("pieces", [False, True])
@torch.no_grad()
def test_a_pad_token_within_a_text_does_not_cut_it_short(pieces):
    module = styles.TimeFirst().eval()  # it counts the tokens that are not padding
    text = "w1 <pad> <pad> w2 w3"
    adapter = wrap(module, word_pieces() if pieces else WORDS)
    z, ids = torch.randn(1, styles.Z), torch.tensor([1, 5, 0, 0, 6, 7, 2])
    mean, _, losses = module.truth(ids, z[0])
    torch.testing.assert_close(adapter.encode([text]).mean[0], mean)
    torch.testing.assert_close(
        score(adapter, [adapter.tokenize(text)], [text], z[:, None])[0, 0].float(), losses
    )


def test_a_space_or_an_end_token_that_pads_keeps_its_meaning():
    adapter = wrap(styles.Recurrent(), [*WORDS[:3], " ", *"abcdefghijklmnopqrs"], pad=" ")
    assert adapter.tokenize("a b").ids == [4, 3, 5, 2]
    assert wrap(styles.Recurrent(), WORDS, pad="</s>").tokenize("w0 </s> w1").ids == [4, 2, 5, 2]


def test_characters():
    adapter = wrap(styles.Recurrent(), ["a", *WORDS[1:4], " ", *"bcdefghijklmnopqrs"])
    tokens = adapter.tokenize("ab c")
    assert (tokens.words, tokens.ids, tokens.word_index) == (["ab", "c"], [0, 5, 4, 6, 2], [0, 0, 1, 1, END])
    assert adapter.detokenize(tokens.ids[:-1]) == "ab c"
    with pytest.raises(InputError, match="'z' is not in the vocabulary"):
        adapter.tokenize("z")


@torch.no_grad()
def test_a_model_without_an_end_token():
    module = styles.Recurrent().eval()
    adapter = wrap(module, [*WORDS[:2], "stop", *WORDS[3:]], end=False)
    z, ids = torch.randn(1, styles.Z), torch.tensor([1, 5, 2, 6])
    losses = score(adapter, [adapter.tokenize("w1 stop w2")], ["w1 stop w2"], z[:, None])
    torch.testing.assert_close(losses[0, 0].float(), module.truth(ids, z[0])[2])
    assert adapter.token_space.end_id is None


def test_transformers_models_and_their_tokenizer():
    from transformers import BertConfig, BertModel, GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

    class Pretrained(styles.Recurrent):
        def __init__(self):
            super().__init__()
            sizes = {
                "vocab_size": styles.V,
                "hidden_size": styles.H,
                "num_attention_heads": 2,
                "num_hidden_layers": 1,
            }
            self.encoder = BertModel(BertConfig(**sizes, intermediate_size=8, max_position_embeddings=16))
            self.decoder = GPT2LMHeadModel(
                GPT2Config(**sizes, n_positions=16, bos_token_id=1, eos_token_id=2)
            )
            del self.embed
            self.out = self.decoder.lm_head
            for weight in self.parameters():
                nn.init.normal_(weight, std=0.3)

        def summary(self, x, mask=None):
            return self.encoder(x, mask).pooler_output

        def run(self, z, x, **options):
            return self.decoder(
                inputs_embeds=self.decoder.transformer.wte(x) + self.from_z(z)[:, None], **options
            )

        def write(self, z, x):
            return self.run(z, x).logits

        def forward(self, input_ids, attention_mask, labels=None):
            return self.run(self.sample(*self.posterior(input_ids, attention_mask)), input_ids, labels=labels)

    tokenizer = PreTrainedTokenizerFast(tokenizer_object=word_pieces(), pad_token="<pad>")
    tokenizer.backend_tokenizer.model = models.WordLevel({word: at for at, word in enumerate(WORDS)}, "<unk>")
    adapter = wrap(module := Pretrained(), tokenizer)
    assert_matches(adapter, module)
    assert (
        "Checked: the targets and the token losses are those of the model's own loss." in adapter.info.notes
    )
    assert adapter.info.warnings == []
